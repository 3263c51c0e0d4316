// Copies each DNS query of the pods to a ring, with its cgroup and process, and the responses that never leave a pod.
// Every program returns 1, which lets the packet or the call pass as it is. "make bpf" compiles this.
#include <linux/bpf.h>
#include <linux/in.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define PASS 1
#define LOOPBACK 1 // the index of lo in every network namespace
#define MAX_PORTS 32
// An event has room for one of these. Nearly every query fits the first, and the second is DNS Flag Day's size.
#define SMALL 208
#define LARGE 1280

// These are set before loading. ports ends at the first zero.
const volatile __u16 ports[MAX_PORTS] = {};
const volatile __u64 host_netns = 0;
const volatile __u8 with_names = 1;

// lost counts the packets that the ring had no room for.
__u64 lost = 0;

// A mark is on each socket whose latest destination was a DNS port, before any translation.
struct mark {
	__u32 pid;
	__be16 port;
	// inside is set once a query has stayed in its pod.
	__u8 host, inside;
	char name[16];
};

// event.go reads this. The packet follows, from its IP header on.
struct event {
	__u64 time, cgroup;
	struct mark mark;
	__u32 captured;
	__u32 response;
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 2 << 20);
} events SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct mark);
} marks SEC(".maps");

static __always_inline int is_dns(__be16 port) {
	// Without CAP_PERFMON, Linux 6.1 refuses a loop over an array.
#pragma unroll
	for (int i = 0; i < MAX_PORTS; i++) {
		__u16 each = ports[i];
		if (!each || each == bpf_ntohs(port))
			return each != 0;
	}
	return 0;
}

// Only these hooks know the process on every kernel, and the port that it meant.
static __always_inline int note(struct bpf_sock_addr *ctx) {
	int dns = is_dns(ctx->user_port);
	struct mark *m = bpf_sk_storage_get(&marks, ctx->sk, 0, dns ? BPF_SK_STORAGE_GET_F_CREATE : 0);
	if (!m)
		return PASS;
	m->port = dns ? ctx->user_port : 0;
	if (!dns)
		return PASS;
	m->pid = bpf_get_current_pid_tgid() >> 32;
	m->host = bpf_get_netns_cookie(ctx) == host_netns;
	if (with_names)
		bpf_get_current_comm(m->name, sizeof m->name);
	return PASS;
}

SEC("cgroup/connect4") int connect4(struct bpf_sock_addr *ctx) { return note(ctx); }
SEC("cgroup/connect6") int connect6(struct bpf_sock_addr *ctx) { return note(ctx); }
SEC("cgroup/sendmsg4") int sendmsg4(struct bpf_sock_addr *ctx) { return note(ctx); }
SEC("cgroup/sendmsg6") int sendmsg6(struct bpf_sock_addr *ctx) { return note(ctx); }

static __always_inline struct mark *mark_of(struct __sk_buff *skb) {
	struct bpf_sock *sk = skb->sk;
	if (!sk || !(sk = bpf_sk_fullsock(sk)))
		return 0;
	struct mark *m = bpf_sk_storage_get(&marks, sk, 0, 0);
	return m && m->port ? m : 0;
}

static __always_inline void emit(struct __sk_buff *skb, const struct mark *m, __u32 response, const __u32 room) {
	// Taken first, so that no event waits in the ring behind one that is later than its own packet.
	__u64 time = bpf_ktime_get_ns();
	struct event *e = bpf_ringbuf_reserve(&events, sizeof *e + room, 0);
	if (!e) {
		__sync_fetch_and_add(&lost, 1);
		return;
	}
	// Linux 6.1 learns both bounds of a length only from one unsigned comparison.
	__u64 last = (__u64)skb->len - 1;
	asm volatile("" : "+r"(last));
	if (last >= room)
		last = room - 1;
	asm volatile("" : "+r"(last));
	e->time = time;
	e->cgroup = bpf_skb_cgroup_id(skb);
	e->mark = *m;
	e->captured = bpf_skb_load_bytes(skb, 0, e + 1, last + 1) ? 0 : last + 1;
	e->response = response;
	// The agent looks whenever it has read packets, and several times a second.
	bpf_ringbuf_submit(e, BPF_RB_NO_WAKEUP);
}

static __always_inline void copy(struct __sk_buff *skb, const struct mark *m, __u32 response) {
	if (skb->len <= SMALL)
		emit(skb, m, response, SMALL);
	else
		emit(skb, m, response, LARGE);
}

// to_dns finds the queries of a socket that was connected before these programs came.
static __always_inline int to_dns(struct __sk_buff *skb) {
	// Without CAP_PERFMON, the verifier wants the stack set.
	__u8 ip[10] = {};
	__be16 port = 0;
	if (bpf_skb_load_bytes(skb, 0, ip, sizeof ip))
		return 0;
	int v4 = ip[0] >> 4 == 4;
	__u8 protocol = v4 ? ip[9] : ip[6];
	if (protocol != IPPROTO_UDP && protocol != IPPROTO_TCP)
		return 0;
	return !bpf_skb_load_bytes(skb, (v4 ? (ip[0] & 15) * 4 : 40) + 2, &port, sizeof port) && is_dns(port);
}

// This runs after the address translation of the socket's own namespace.
SEC("cgroup_skb/egress") int egress(struct __sk_buff *skb) {
	struct mark own = {}, *m = mark_of(skb);
	if (m) {
		own = *m;
		// The node's own loopback is captured like any interface.
		own.inside = !own.host && skb->ifindex == LOOPBACK;
		m->inside |= own.inside;
	} else if (!to_dns(skb)) {
		return PASS;
	}
	copy(skb, &own, 0);
	return PASS;
}

// This runs after that has been undone.
SEC("cgroup_skb/ingress") int ingress(struct __sk_buff *skb) {
	if (skb->ingress_ifindex != LOOPBACK)
		return PASS;
	struct mark *m = mark_of(skb);
	if (m && m->inside)
		copy(skb, m, 1);
	return PASS;
}

char _license[] SEC("license") = "Apache-2.0";
