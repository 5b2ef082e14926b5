# shellcheck shell=bash
# For sandbox.sh: Kubernetes with one node of 8 CPUs and four make-believe GPUs. $BUSYBOX is a static
# build of that program, and $KUBECONFIG is made.

mkdir lib
mount --bind lib /var/lib
mount --bind logs /var/log
# The kubelet would set these for the whole machine, unless it finds them set.
for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
    shown=$(mktemp --tmpdir=/run)
    echo "${setting#*=}" >"$shown"
    mount --bind --read-only "$shown" "/proc/sys/${setting%=*}"
done
# A small machine would hold few pods. The kubelet counts these folders, but uses only what is online.
online=$(cat /sys/devices/system/cpu/online)
mount --types tmpfs tmpfs /sys/devices/system
(
    mkdir /sys/devices/system/cpu && cd /sys/devices/system/cpu || exit
    echo "$online" >online
    for index in {0..7}; do
        mkdir -p "cpu$index/topology"
        echo "$index" >"cpu$index/topology/core_id"
        echo 0 >"cpu$index/topology/physical_package_id"
    done
)
mount --make-rshared /
# The node's address, and that of the API's Service.
ip address add 10.200.0.1/32 dev lo
ip address add 10.96.0.1/32 dev lo

certify() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout "$1.key" \
        -out "$1.crt" -subj "/CN=$1" "${@:2}" 2>>logs/openssl.log
}
certify authority
certify api -CA authority.crt -CAkey authority.key -addext basicConstraints=CA:FALSE \
    -addext subjectAltName=IP:127.0.0.1,IP:10.96.0.1
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >tokens.csv
cat >kubeconfig <<END
apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: admin}}]
users: [{name: admin, user: {token: "$token"}}]
clusters:
  - {name: lab, cluster: {server: "https://127.0.0.1:443", certificate-authority: $PWD/authority.crt}}
END

daemon etcd --data-dir=/run/etcd --{listen,advertise}-client-urls=http://127.0.0.1:2379
daemon kube-apiserver --etcd-servers=http://127.0.0.1:2379 --secure-port=443 \
    --advertise-address=10.200.0.1 --service-cluster-ip-range=10.96.0.0/24 \
    --tls-cert-file=api.crt --tls-private-key-file=api.key --token-auth-file=tokens.csv \
    --authorization-mode=RBAC --kubelet-preferred-address-types=InternalIP \
    --enable-admission-plugins=OwnerReferencesPermissionEnforcement \
    --service-account-issuer=https://kubernetes.default.svc \
    --service-account-key-file=api.crt --service-account-signing-key-file=api.key

# There is no network plugin, so pods use the node's network.
mkdir cni
echo '{"cniVersion": "0.3.1", "name": "lo", "plugins": [{"type": "loopback"}]}' >cni/lo.conflist
cat >containerd.toml <<END
version = 2
plugins."io.containerd.internal.v1.opt".path = "$PWD/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/bare:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni.conf_dir = "$PWD/cni"
END
daemon containerd --config containerd.toml

# The one image. With the machine's /usr mounted in it, it runs the machine's programs.
mkdir -p image/root/{etc,opt/bin,tmp,usr}
(
    cd image || exit
    chmod 1777 root/tmp
    cp "$BUSYBOX" root/busybox
    for folder in bin lib lib64 sbin; do ln -s usr/$folder root/$folder; done
    printf '%s\n' root:x:0:0::/tmp:/bin/sh nobody:x:65534:65534::/tmp:/bin/sh >root/etc/passwd
    printf '%s\n' root:x:0: nogroup:x:65534: >root/etc/group
    tar --create --file layer.tar --directory root .
    read -r digest _ < <(sha256sum layer.tar)
    cat >config.json <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"Cmd": ["/busybox", "sleep", "inf"], "Env": ["PATH=/opt/bin:/usr/bin:/usr/sbin"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]}}
END
    echo '[{"Config": "config.json", "RepoTags": ["localhost/bare:1"], "Layers": ["layer.tar"]}]' \
        >manifest.json
    tar --create --file ../image.tar manifest.json config.json layer.tar
)
succeeds ctr --namespace k8s.io images import image.tar

cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
protectKernelDefaults: true
oomScoreAdj: 0
makeIPTablesUtilChains: false
resolvConf: ""
volumePluginDir: $PWD/volume-plugins
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
END
succeeds kubectl get --raw /readyz
alone=(--kubeconfig=kubeconfig --leader-elect=false --secure-port=0)
daemon kube-scheduler "${alone[@]}"
daemon kube-controller-manager "${alone[@]}" --root-ca-file=authority.crt \
    --service-account-private-key-file=api.key --flex-volume-plugin-dir="$PWD/volume-plugins"
daemon kubelet --config=kubelet.yaml --kubeconfig=kubeconfig --node-ip=10.200.0.1
succeeds kubectl wait node/node1 --for=condition=Ready --timeout=0
succeeds kubectl get serviceaccount default

# The scheduler counts these GPUs, but no device appears in a pod.
gpus='{"nvidia.com/gpu": "4"}'
kubectl patch node node1 --subresource=status --type=merge \
    --patch "{\"status\": {\"capacity\": $gpus, \"allocatable\": $gpus}}"
