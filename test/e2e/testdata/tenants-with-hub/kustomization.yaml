resources: [../../../../deploy/with-hub]
components: [../../../../deploy/components/gateway]
