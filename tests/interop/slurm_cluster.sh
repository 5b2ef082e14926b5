# shellcheck shell=bash
# For sandbox.sh: Slurm with one node of 8 CPUs and four make-believe GPUs.

mkdir state spool devices unshared
for index in 0 1 2 3; do mknod devices/gpu$index c 1 3; done
mount --types tmpfs tmpfs unshared
(umask 077 && head --bytes 128 /dev/urandom >munge.key)

cat >slurm.conf <<END
ClusterName=lab
SlurmctldHost=node1(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$PWD/munge.socket
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
SlurmctldLogFile=$PWD/logs/slurmctld.log
SlurmdLogFile=$PWD/logs/slurmd.log
MailProg=/bin/true
ProctrackType=proctrack/cgroup
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=300
GresTypes=gpu
NodeName=node1 NodeAddr=127.0.0.1 CPUs=8 RealMemory=16384 Gres=gpu:a100:4
PartitionName=DEFAULT Nodes=node1 State=UP
PartitionName=main Default=YES MaxTime=INFINITE
PartitionName=brief DefaultTime=10 MaxTime=30
PartitionName=hidden Hidden=YES MaxTime=INFINITE
END
echo "Name=gpu Type=a100 File=$PWD/devices/gpu[0-3] Flags=nvidia_gpu_env" >gres.conf
printf '%s\n' CgroupPlugin=cgroup/v1 CgroupAutomount=no >cgroup.conf

daemon munged --foreground --force --socket="$PWD/munge.socket" --key-file="$PWD/munge.key" \
    --pid-file="$PWD/munge.pid" --seed-file="$PWD/munge.seed"
succeeds munge --socket=munge.socket --no-input
slurmctld
slurmd
is_idle() { [ "$(sinfo --noheader --partition=main --format=%T)" = idle ]; }
succeeds is_idle
