package kube

import (
	"encoding/json"
	"net/netip"
	"strings"
)

// annotatedAddrs returns the addresses that a network plugin has noted on a pod.
// It does so before the pod starts, while kubelet can take minutes to publish them.
func annotatedAddrs(annotations map[string]string) []netip.Addr {
	var texts []string
	for _, key := range []string{"cni.projectcalico.org/podIPs", "cni.projectcalico.org/podIP", "ovn.kubernetes.io/ip_address"} {
		texts = append(texts, strings.Split(annotations[key], ",")...)
	}

	var ovn map[string]struct {
		Addresses []string `json:"ip_addresses"`
	}
	if json.Unmarshal([]byte(annotations["k8s.ovn.org/pod-networks"]), &ovn) == nil {
		texts = append(texts, ovn["default"].Addresses...)
	}
	var multus []struct {
		IPs     []string
		Default bool
	}
	if json.Unmarshal([]byte(annotations["k8s.v1.cni.cncf.io/network-status"]), &multus) == nil {
		for _, network := range multus {
			if network.Default {
				texts = append(texts, network.IPs...)
			}
		}
	}

	for i := range texts {
		texts[i], _, _ = strings.Cut(texts[i], "/")
	}
	return parseAddrs(texts)
}
