package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// kubeFlags are kubectl's connection flags. k8s.io/cli-runtime has them too, and would link kustomize and every API group.
type kubeFlags struct {
	clientcmd.ConfigOverrides
	kubeconfig string
}

// register lists only the usual ones in the help.
func (k *kubeFlags) register(flags *pflag.FlagSet) {
	all := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&k.ConfigOverrides, all, names)
	all.StringVar(&k.kubeconfig, clientcmd.RecommendedConfigPathFlag, "", "Path to the kubeconfig file to use")
	all.String("cache-dir", "", "Accepted as by kubectl; nothing is cached")
	all.Func("as-user-extra", "A KEY=VALUE to impersonate", func(pair string) error {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return errors.New("write KEY=VALUE")
		}
		if k.AuthInfo.ImpersonateUserExtra == nil {
			k.AuthInfo.ImpersonateUserExtra = map[string][]string{}
		}
		k.AuthInfo.ImpersonateUserExtra[key] = append(k.AuthInfo.ImpersonateUserExtra[key], value)
		return nil
	})
	all.VisitAll(func(f *pflag.Flag) {
		f.Hidden = !slices.Contains([]string{"namespace", "context", "kubeconfig"}, f.Name)
	})
	flags.AddFlagSet(all)
}

// load returns the way to the cluster, and the namespace that was given or is the kubeconfig's.
func (k *kubeFlags) load() (config *rest.Config, namespace string, err error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = k.kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &k.ConfigOverrides)
	raw, err := loader.RawConfig()
	if err != nil {
		return nil, "", fmt.Errorf("cannot read the kubeconfig (%w); check --kubeconfig and KUBECONFIG", err)
	}
	if _, notInPod := rest.InClusterConfig(); len(raw.Clusters) == 0 && k.ClusterInfo.Server == "" && notInPod != nil {
		return nil, "", errors.New("no kubeconfig; set KUBECONFIG or --kubeconfig, or read a capture with -r FILE")
	}
	if len(raw.Clusters) > 0 && raw.CurrentContext+k.CurrentContext+k.Context.Cluster+k.ClusterInfo.Server == "" {
		return nil, "", errors.New("the kubeconfig has no current context; choose one with --context")
	}
	if config, err = loader.ClientConfig(); err == nil {
		namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return nil, "", fmt.Errorf("cannot use the kubeconfig (%w); check --context", err)
	}
	return config, namespace, nil
}

// kubectlFlags returns those that were given and that choose a cluster or a user, so that kubectl goes where dnsprobe did. It leaves secrets out.
func kubectlFlags(flags *pflag.FlagSet) (given []string) {
	for _, name := range []string{"kubeconfig", "context", "cluster", "server", "certificate-authority", "user", "as", "as-uid", "as-group"} {
		if !flags.Changed(name) {
			continue
		}
		values := []string{flags.Lookup(name).Value.String()}
		if list, ok := flags.Lookup(name).Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			given = append(given, "--"+name+"="+value)
		}
	}
	return given
}
