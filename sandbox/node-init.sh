#!/usr/bin/env bash
# The node's init process: one Kubernetes node, with no Docker and no image registry.
# node.sh runs it in new network, mount and PID namespaces. No link leads out of them.
# The working directory is the node's state folder. From the environment: NODE_IP, API_PORT, INDEX_PORT, CGROUP.
set -euo pipefail
PODS=10.244.0.0/22

if [ "${1:-}" != --in-cgroup ]; then
  # Under cgroup version 2 the caller's cgroup holds other processes, so it could not hand controllers down.
  if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
    mkdir -p "$CGROUP" && echo $$ >"$CGROUP/cgroup.procs"
  fi
  exec unshare --cgroup bash "$0" --in-cgroup
fi

isolate_network() {
  hostname node
  ip link set lo up
  # Service addresses need a default route. This one ends in an interface that nothing listens on.
  ip link add sink type veth peer name sink-peer
  ip link set sink up
  ip link set sink-peer up
  ip address add "$NODE_IP/32" dev sink
  ip route add default dev sink src "$NODE_IP"
  printf 'nameserver 127.0.0.1\nsearch svc.cluster.local\noptions ndots:5\n' >resolv.conf
  mount --bind resolv.conf /etc/resolv.conf
}

# Fresh mounts put every Pod below the cgroup that the node was started in.
isolate_cgroups() {
  local kind controller
  kind=$(stat -fc %T /sys/fs/cgroup)
  umount -R /sys
  mount -t sysfs sysfs /sys
  if [ "$kind" = cgroup2fs ]; then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    # Version 2 hands controllers down only from a cgroup that holds no process.
    mkdir -p /sys/fs/cgroup/init
    echo 1 >/sys/fs/cgroup/init/cgroup.procs
    return
  fi
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for controller in cpu cpuacct cpuset memory devices freezer blkio pids; do
    mkdir /sys/fs/cgroup/$controller
    mount -t cgroup -o $controller cgroup /sys/fs/cgroup/$controller
  done
}

isolate_files() {
  local setting folder
  # The kubelet writes these host-wide kernel settings unless it finds them set, so it is shown copies.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    install -D /dev/stdin "sysctl/${setting%=*}" <<<"${setting#*=}"
    mount --bind "sysctl/${setting%=*}" "/proc/sys/${setting%=*}"
  done
  mount -t tmpfs tmpfs /run
  for folder in var/log var/lib/kubelet var/lib/cni; do
    mkdir -p "/$folder" $folder
    mount --bind $folder "/$folder"
  done
  mount --make-rshared /
}

make_credentials() {
  local token
  token=$(openssl rand -hex 16)
  openssl req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -days 365 -subj /CN=node \
    -addext "subjectAltName=IP:127.0.0.1,IP:$NODE_IP,IP:10.96.0.1,DNS:kubernetes.default.svc"
  echo "$token,admin,admin,system:masters" >tokens.csv
  export KUBECONFIG=$PWD/kubeconfig
  kubectl config set-cluster sandbox --server="https://127.0.0.1:$API_PORT" --certificate-authority=tls.crt --embed-certs
  kubectl config set-credentials admin --token="$token"
  kubectl config set-context sandbox --cluster=sandbox --user=admin
  kubectl config use-context sandbox
}

write_configuration() {
  # restrict_oom_score_adj and KubeletInUserNamespace are for a root without CAP_SYS_RESOURCE, as in a container.
  cat >containerd.toml <<EOF
version = 2
root = "$PWD/containerd"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$PWD/cni" }
EOF
  install -D /dev/stdin cni/pods.conflist <<EOF
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
   "ipam": {"type": "host-local", "subnet": "$PODS", "dataDir": "/run/ipam"}}]}
EOF
  cat >kubelet.yaml <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: false}, webhook: {enabled: false}, x509: {clientCAFile: "$PWD/tls.crt"}}
authorization: {mode: AlwaysAllow}
featureGates: {KubeletInUserNamespace: true}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
clusterDNS: [$NODE_IP]
clusterDomain: cluster.local
resolvConf: ""
maxPods: 250
# Kueue starts only once the certificate that it wrote shows in its volume, which takes a minute by default.
syncFrequency: 3s
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
EOF
  cat >Corefile <<EOF
cluster.local:53 {
  kubernetes cluster.local {
    kubeconfig "$KUBECONFIG" sandbox
  }
}
EOF
}

# Like a service manager: whatever exits is started again. log/NAME.pid names the present process.
keep() {
  while true; do
    "$@" &
    echo $! >"log/$1.pid"
    wait $! || sleep 1
  done >>"log/$1.log" 2>&1 &
}

isolate_network
isolate_cgroups
isolate_files
make_credentials
write_configuration

keep socat UNIX-LISTEN:api.sock,fork,unlink-early,backlog=128 "TCP:127.0.0.1:$API_PORT,nodelay"
keep python3 -m http.server --bind "$NODE_IP" --directory index "$INDEX_PORT"
keep containerd --config containerd.toml
keep etcd --data-dir etcd --unsafe-no-fsync
# The proxy and request-header flags serve Kueue's aggregated API. While that is down, no namespace can be deleted.
keep kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address="$NODE_IP" --secure-port="$API_PORT" \
  --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens.csv --authorization-mode=RBAC \
  --kubelet-client-certificate=tls.crt --kubelet-client-key=tls.key --kubelet-preferred-address-types=InternalIP \
  --service-account-key-file=tls.key --service-account-signing-key-file=tls.key \
  --service-account-issuer=https://kubernetes.default.svc --service-cluster-ip-range=10.96.0.0/16 \
  --proxy-client-cert-file=tls.crt --proxy-client-key-file=tls.key --requestheader-client-ca-file=tls.crt \
  --requestheader-username-headers=X-Remote-User --requestheader-group-headers=X-Remote-Group \
  --requestheader-extra-headers-prefix=X-Remote-Extra- --requestheader-allowed-names=node \
  --enable-admission-plugins=OwnerReferencesPermissionEnforcement
until kubectl get --raw /readyz >/dev/null 2>&1; do sleep 0.3; done
keep kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false --root-ca-file=tls.crt \
  --service-account-private-key-file=tls.key
keep kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false
keep kubelet --kubeconfig="$KUBECONFIG" --config=kubelet.yaml --node-ip="$NODE_IP"
keep kube-proxy --kubeconfig="$KUBECONFIG" --cluster-cidr=$PODS --conntrack-max-per-core=0 \
  --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0
keep coredns -conf Corefile
until kubectl wait --for=condition=Ready node/node >/dev/null 2>&1; do sleep 0.3; done
# Made up, so that Pods which ask for a GPU can be placed.
kubectl patch node node --subresource=status --patch '{"status": {"capacity": {"nvidia.com/gpu": "16"}}}'
touch ready
wait
