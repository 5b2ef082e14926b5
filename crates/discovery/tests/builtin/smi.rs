//! NVIDIA GPUs through a fake `nvidia-smi`.

use allot_discovery::nvidia::Nvidia;
use allot_discovery::{Link, Offer, Plugin};

use crate::host::*;

const A100: &str = "0, GPU-aaaa, 00000000:3B:00.0, 81920 MiB, Disabled, 3, NVIDIA A100-SXM4-80GB";
const T4: &str = "1, GPU-bbbb, 00000000:C8:00.0, 16384 MiB, [N/A], 0, Tesla T4";
const GB10: &str = "2, GPU-cccc, 0000000F:01:00.0, [N/A], [N/A], [N/A], NVIDIA GB10";

const TOPOLOGY: &str = "\
\t\x1b[4mGPU0\tGPU1\tGPU2\tmlx5_0\tNIC1\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m
GPU0\t X \tNV4\tSYS\tPIX\tSYS\t0-27,56-83\t0\t\tN/A
GPU1\tNV4\t X \tPHB\tNODE\tSYS\t\t0-27,56-83\t\tN/A\t\tN/A
GPU2\tSYS\tPHB\t X \tSYS\tPXB\t28-55\t1\t\tN/A
mlx5_0\tPIX\tNODE\tSYS\t X \tSYS
NIC1\tSYS\tSYS\tPXB\tSYS\t X

Legend:

  X    = Self
  NV#  = A set of # NVLinks
";

const MIG_LIST: &str = "\
GPU 0: NVIDIA A100-SXM4-80GB (UUID: GPU-aaaa)
  MIG 1c.3g.40gb  Device  0: (UUID: MIG-1111)
  MIG 1g.10gb Device 2: (UUID: MIG-2222)
GPU 1: Tesla T4 (UUID: GPU-bbbb)
";

pub(crate) const MIG_XML: &str = "<nvidia_smi_log><gpu id='00000000:3B:00.0'><mig_devices>
<mig_device>
  <index>0</index>
  <gpu_instance_id>1</gpu_instance_id><compute_instance_id>1</compute_instance_id>
  <fb_memory_usage><total>Insufficient Permissions</total></fb_memory_usage>
  <bar1_memory_usage><total>65535 MiB</total></bar1_memory_usage>
</mig_device>
<mig_device>
  <index>2</index>
  <gpu_instance_id>13</gpu_instance_id><compute_instance_id>0</compute_instance_id>
  <fb_memory_usage><total>9728 MiB</total><used>13 MiB</used></fb_memory_usage>
</mig_device>
</mig_devices></gpu></nvidia_smi_log>";

pub(crate) const MIG_MINORS: &str = "config 1\nmonitor 2
gpu0/gi13/access 120\ngpu0/gi13/ci0/access 121
gpu2/gi1/access 282\ngpu2/gi1/ci0/access 283\ngpu2/gi1/ci1/access 284
gpu2/gi13/access 390\ngpu2/gi13/ci0/access 391\n";

pub(crate) const SMALL_INSTANCE_FILES: [&str; 3] =
    ["/dev/nvidia2", "/dev/nvidia-caps/nvidia-cap390", "/dev/nvidia-caps/nvidia-cap391"];

/// With three healthy cards.
pub(crate) fn install(host: &Host) {
    host.link("smi/nvidia-smi", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fake_smi.sh"));
    answer(host, "query", &[A100, T4, GB10].join("\n"));
    answer(host, "topo", TOPOLOGY);
}

pub(crate) fn answer(host: &Host, question: &str, text: &str) {
    host.write(&format!("smi/{question}"), format!("cat <<'END'\n{text}\nEND\n"));
}

fn fail(host: &Host, text: &str) {
    answer(host, "query", text);
    host.append("smi/query", "exit 15");
}

fn host() -> Host {
    let host = Host::new();
    install(&host);
    for (pci, minor) in [("0000:3b:00.0", 2), ("0000:c8:00.0", 0), ("000f:01:00.0", 1)] {
        host.nvidia_card(pci, minor);
    }
    host
}

fn host_with_mig() -> Host {
    let host = host();
    let a100 = "0, GPU-aaaa, 00000000:3B:00.0, [Insufficient Permissions], Enabled, 0, A100";
    answer(&host, "query", &[a100, T4].join("\n"));
    answer(&host, "-L", MIG_LIST);
    answer(&host, "xml.GPU-aaaa", MIG_XML);
    host.write("proc/driver/nvidia-caps/mig-minors", MIG_MINORS);
    host
}

fn discover(host: &Host) -> (Nvidia, Offer) {
    offered(&host.nvidia_request())
}

fn process([gpu_instance, compute_instance, pid, kind, name, memory]: [&str; 6]) -> String {
    format!(
        "        GPU instance ID       : {gpu_instance}
        Compute instance ID   : {compute_instance}
        Process ID            : {pid}
            Type              : {kind}
            Name              : {name}
            Used GPU Memory   : {memory}\n"
    )
}

fn report(host: &Host, on_the_first_card: &[[&str; 6]]) {
    let processes: String = on_the_first_card.iter().copied().map(process).collect();
    let text = format!(
        "Attached GPUs : 2\nGPU 00000000:3B:00.0\n    Processes\n{processes}\n\
         GPU 00000000:C8:00.0\n    Processes : None"
    );
    answer(host, "PIDS", &text);
}

#[test]
fn cards_are_described_with_minors_from_the_kernel() {
    let host = host();
    let (_, offer) = discover(&host);
    let [a100, t4, gb10] = &offer.devices[..] else { panic!() };
    assert_eq!((a100.identity(), a100.memory, gb10.memory), ("GPU-aaaa", Some(80 * GIB), None));
    assert_eq!(host.shown(&[&*a100.files, &gb10.files].concat()), ["/dev/nvidia2", "/dev/nvidia1"]);
    assert_eq!(t4.links, [("0".into(), Link::Direct(4)), ("2".into(), Link::HostBridge)].into());
}

#[test]
fn the_query_alone_is_enough() {
    let host = host();
    host.remove("proc");
    host.remove("smi/topo");
    let (_, offer) = discover(&host);
    assert_eq!(addresses(&offer.devices), ["0", "1", "2"]);
    assert!(offer.devices.iter().all(|it| it.files.is_empty() && it.links.is_empty()));
}

#[test]
fn a_driver_from_before_mig_is_asked_again() {
    let host = host();
    let script = r#"case "$1" in
        *mig.mode*) echo 'Field "mig.mode.current" is not a valid field to query.'; exit 2 ;;
        *) echo '0, GPU-aaaa, 00000000:3B:00.0, 11441 MiB, 0, 0, Tesla K80, rev. 2' ;;
    esac"#;
    host.write("smi/query", script);
    assert_eq!(discover(&host).1.devices[0].model.as_deref(), Some("Tesla K80, rev. 2"));
}

#[test]
fn prose_is_a_reason_to_decline_or_an_error() {
    let host = host();
    let request = host.nvidia_request();
    fail(&host, "No devices were found");
    assert_eq!(declined::<Nvidia>(&request), "nvidia-smi finds no GPU");
    fail(&host, "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.");
    assert_eq!(declined::<Nvidia>(&request), "NVIDIA's driver is not loaded");
    fail(&host, "Failed to initialize NVML: Driver/library version mismatch");
    assert_has(&failed::<Nvidia>(&request), "15); it printed \"Failed to initialize NVML: Driver");
    host.write("smi/query", r"printf '\377,,,,,,\nUnable to determine the device handle for é'");
    assert_has(&failed::<Nvidia>(&request), "nvidia-smi listed no GPU");
    host.remove("smi/nvidia-smi");
    host.write("smi/nvidia-smi", "");
    assert_has(&failed::<Nvidia>(&request), "nvidia-smi could not be run");
}

#[test]
#[ignore = "takes the whole 20 s time limit"]
fn a_hung_tool_is_an_error() {
    let host = host();
    host.write("smi/query", "exec sleep 600");
    assert_has(&failed::<Nvidia>(&host.nvidia_request()), "nvidia-smi did not finish within 20s");
}

#[test]
fn a_lost_card_is_left_out_however_it_is_named() {
    let host = host();
    for name in ["GPU 0000:C8:00.0", "GPU0000:C8:00.0", "GPU1: 0000:C8:00.0"] {
        let lost = format!("Unable to determine the device handle for {name}: Unknown Error");
        fail(&host, &[A100, &lost, GB10].join("\n"));
        let (_, offer) = discover(&host);
        assert_eq!(addresses(&offer.devices), ["0", "2"]);
        assert_eq!(offer.warnings, ["NVIDIA GPU 0000:c8:00.0 is left out: Unknown Error"]);
        assert_eq!(host.shown(&offer.withheld), ["/dev/nvidia0"]);
        assert!(!offer.devices[0].links.contains_key("1"));
    }
    fail(&host, &[A100, &T4.replace("[N/A]", "[GPU requires reset]")].join("\n"));
    assert_eq!(discover(&host).1.warnings, ["NVIDIA GPU 1 is left out: GPU requires reset"]);
}

#[test]
fn a_card_that_may_not_be_opened_is_not_counted() {
    let host = host();
    let refusal =
        "Unable to determine the device handle for GPU 0000:C8:00.0: Insufficient Permissions";
    fail(&host, &[A100, refusal, GB10].join("\n"));
    let (_, offer) = discover(&host);
    assert_eq!(addresses(&offer.devices), ["0", "1"]);
    assert_eq!((offer.devices[1].identity(), offer.warnings.len()), ("GPU-cccc", 0));
    assert_eq!(offer.devices[0].links, [("1".into(), Link::System)].into());
}

#[test]
fn a_tool_that_stops_at_a_lost_card_is_asked_for_each_of_the_others() {
    let host = host();
    let (mut plugin, _) = discover(&host);
    fail(&host, "Unable to determine the device handle for GPU 0000:C8:00.0: GPU is lost.  Reboot");
    answer(&host, "query.0000:3b:00.0", A100);
    answer(&host, "query.000f:01:00.0", GB10);
    assert_eq!(health(&mut plugin, "gpu"), ["1: GPU is lost"]);
    assert_eq!(addresses(&discover(&host).1.devices), ["0", "2"]);
}

#[test]
fn mig_instances_take_their_parents_place() {
    let host = host_with_mig();
    let (_, offer) = discover(&host);
    assert_eq!(addresses(&offer.devices), ["MIG-1111", "MIG-2222", "1"]);
    let [large, small, _] = &offer.devices[..] else { panic!() };
    assert_eq!((large.model.as_deref(), large.memory), (Some("A100 MIG 1c.3g.40gb"), None));
    assert_eq!(host.shown(&large.files)[2], "/dev/nvidia-caps/nvidia-cap284");
    assert_eq!(host.shown(&small.files), SMALL_INSTANCE_FILES);
    assert_eq!(small.memory, Some(9728 * MIB));

    answer(&host, "-L", &MIG_LIST.replace("MIG-2222", "MIG-GPU-aaaa/13/0"));
    host.remove("smi/xml.GPU-aaaa");
    assert_eq!(host.shown(&discover(&host).1.devices[1].files), SMALL_INSTANCE_FILES);
}

#[test]
fn faults_are_seen_through_the_tool() {
    let host = host();
    let (mut plugin, _) = discover(&host);
    assert_eq!(health(&mut plugin, "gpu"), NOTHING);
    answer(&host, "query", &[&A100.replace(", 3,", ", 4,"), GB10].join("\n"));
    assert_eq!(
        health(&mut plugin, "gpu"),
        ["0: uncorrected ECC errors rose by 1", "1: nvidia-smi no longer lists it"]
    );
    fail(&host, "Failed to initialize NVML: Unknown Error");
    assert_has(&plugin.health("gpu").unwrap_err().to_string(), "Unknown Error");
}

#[test]
fn a_desktop_and_the_mps_server_do_not_occupy_a_card() {
    let host = host();
    let processes = [
        ["N/A", "N/A", "10", "G", "/usr/lib/xorg/Xorg", "2000 MiB"],
        ["N/A", "N/A", "11", "C+G", "/opt/browser --at=a:b", "300 MiB"],
        ["N/A", "N/A", "12", "C+G", "", "9000 MiB"],
        ["N/A", "N/A", "20", "C", "nvidia-cuda-mps-server", "30 MiB"],
        ["N/A", "N/A", "21", "M+C", "/bin/infer", "Not available"],
    ];
    report(&host, &processes);
    let expected = ["0: pid 12 has 9000 MiB", "0: pid 21 has ? MiB"];
    assert_eq!(health(&mut discover(&host).0, "gpu"), expected);
}

#[test]
fn instances_have_their_own_processes_and_can_vanish() {
    let host = host_with_mig();
    let (mut plugin, _) = discover(&host);
    report(&host, &[["13", "0", "9", "C", "/bin/train", "64 MiB"]]);
    answer(&host, "-L", &MIG_LIST.replace("MIG-1111", "MIG-3333"));
    assert_eq!(
        health(&mut plugin, "gpu"),
        ["MIG-1111: the MIG instance no longer exists", "MIG-2222: pid 9 has 64 MiB"]
    );
}

#[test]
fn use_is_measured_where_the_tool_can() {
    let host = host();
    answer(
        &host,
        "use",
        "GPU-aaaa, 87 %, 6144 MiB\nGPU-bbbb, [N/A], 0 MiB\nGPU-cccc, [N/A], [N/A]",
    );
    let expected = ["0: Some(87)%, 6144 MiB", "1: None%, 0 MiB"];
    assert_eq!(measured(&mut discover(&host).0), expected);
}
