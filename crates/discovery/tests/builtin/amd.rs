//! AMD GPUs in KFD's topology.

use allot_discovery::amd::Amd;
use allot_discovery::{Link, Offer};

use crate::host::*;

const NODES: &str = "sys/class/kfd/kfd/topology/nodes";
const CLIENTS: &str = "sys/class/kfd/kfd/proc";

/// With two CPUs, which are nodes 0 and 1.
fn host() -> Host {
    let host = Host::new();
    host.write("dev/kfd", "");
    for node in 0..2 {
        host.write(&format!("{NODES}/{node}/properties"), "cpu_cores_count 64\nsimd_count 0\n");
    }
    host
}

/// Its `gpu_id` is 1000 more than its number, and its render minor 126 more. Lines in `first`
/// take the place of the usual ones.
fn add_gpu(host: &Host, node: u32, location: u32, unique_id: u64, first: &str) {
    let minor = node + 126;
    let properties = format!(
        "{first}\ncpu_cores_count 0\nsimd_count 416\nsimd_count_other 0\n\
         gfx_target_version 90010\nvendor_id 4098\nlocation_id {location}\ndomain 0\n\
         drm_render_minor {minor}\nhive_id 0\nlocal_mem_size 0\nunique_id {unique_id}\n"
    );
    host.write(&format!("{NODES}/{node}/properties"), properties);
    host.write(&format!("{NODES}/{node}/gpu_id"), format!("{}\n", node + 1000));
    host.write(&format!("{NODES}/{node}/name"), "ip discovery\n");
    let bank = format!("heap_type 1\nsize_in_bytes {}\n", 64 * GIB);
    host.write(&format!("{NODES}/{node}/mem_banks/0/properties"), bank);
    host.write(&format!("dev/dri/renderD{minor}"), "");
}

fn discover(host: &Host) -> (Amd, Offer) {
    offered(&host.request("gpu"))
}

fn identities(offer: &Offer) -> Vec<&str> {
    offer.devices.iter().map(|device| device.identity()).collect()
}

#[test]
fn gpus_are_numbered_in_node_order_without_the_cpus() {
    let host = host();
    add_gpu(&host, 10, 0x0300, 0, "gfx_target_version 110501\ndomain 65536");
    add_gpu(&host, 2, 0xc118, u64::MAX - 1, "hive_id 18446744073709551615");
    add_gpu(&host, 3, 0x8300, 0xabc, "gfx_target_version 0");
    let card = host.pci("pci0000:c0/0000:c1:03.0", 1);
    host.write(&format!("{card}/product_name"), "AMD Instinct MI210\n");

    let (_, offer) = discover(&host);
    assert_eq!(addresses(&offer.devices), ["0", "1", "2"]);
    assert_eq!(
        identities(&offer),
        ["GPU-fffffffffffffffe", "GPU-0000000000000abc", "10000:03:00.0/renderD136"]
    );
    let models: Vec<_> = offer.devices.iter().map(|device| device.model.as_deref()).collect();
    assert_eq!(models, [Some("AMD Instinct MI210"), None, Some("gfx1151")]);
    let first = &offer.devices[0];
    assert_eq!((first.memory, first.minor, first.numa), (Some(64 * GIB), Some(128), Some(1)));
    assert_eq!(host.shown(&first.files), ["/dev/dri/renderD128"]);
    let attributes = ["pci", "target", "hive"].map(|name| &first.attributes[name]);
    assert_eq!(attributes, ["0000:c1:03.0", "gfx90a", "ffffffffffffffff"]);
    let variables = offer.variables.unwrap();
    assert_eq!(variables.lists, ["ROCR_VISIBLE_DEVICES"]);
    assert_eq!(variables.unset[..2], ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"]);
}

#[test]
fn partitions_keep_their_identity_when_their_twins_are_hidden() {
    let host = host();
    for (node, location) in [(2, 0x0500), (3, 0x0501), (4, 2 << 28 | 0x0500)] {
        add_gpu(&host, node, location, 77, "gfx_target_version 90402");
    }
    let (_, offer) = discover(&host);
    let all = ["0000:05:00.0/renderD128", "0000:05:00.0/renderD129", "0000:05:00.0/renderD130"];
    assert_eq!(identities(&offer), all);
    assert!(offer.devices.iter().all(|device| device.uuid.is_none()));

    let card = host.pci("pci0000:00/0000:05:00.0", 0);
    host.write(&format!("{card}/current_compute_partition"), "CPX\n");
    host.remove(&format!("{NODES}/2"));
    host.remove(&format!("{NODES}/4"));
    assert_eq!(identities(&discover(&host).1), [all[1]]);
}

#[test]
fn a_virtual_function_keeps_its_own_pci_address() {
    let host = host();
    add_gpu(&host, 2, 0x0512, 1, "");
    host.write(&format!("{}/drm/renderD128/dev", host.pci("pci0000:00/0000:05:02.2", 0)), "");
    assert_eq!(discover(&host).1.devices[0].attributes["pci"], "0000:05:02.2");
}

#[test]
fn gpus_out_of_reach_are_not_counted_and_broken_ones_are() {
    let host = host();
    (2..7).for_each(|node| add_gpu(&host, node, node << 8, node.into(), ""));
    host.remove("dev/dri/renderD128");
    add_gpu(&host, 4, 0, 4, "location_id -1");
    host.write(&format!("{NODES}/5/properties"), b"\xff");

    let (_, offer) = discover(&host);
    assert_eq!(addresses(&offer.devices), ["0", "3"]);
    assert_eq!(identities(&offer), ["GPU-0000000000000003", "GPU-0000000000000006"]);
    assert_eq!(offer.warnings[0], "AMD GPU 1 is left out: node 4 has no location_id");
    assert_has(&offer.warnings[1], "AMD GPU 2 is left out: the properties of node 5");
    assert_eq!(host.shown(&offer.withheld), ["/dev/dri/renderD130"]);
}

#[test]
fn a_driver_without_gpus_is_declined_and_one_without_nodes_is_broken() {
    let host = host();
    assert_has(&declined::<Amd>(&host.request("gpu")), "KFD lists no GPU");
    host.remove(NODES);
    assert_has(&failed::<Amd>(&host.request("gpu")), "AMD's driver lists nothing in");
}

#[test]
fn gpus_are_linked_by_xgmi_and_then_by_pcie() {
    let host = host();
    let switch = "pci0000:00/0000:00:01.0/0000:01:00.0";
    let routes = [
        (format!("{switch}/0000:02:00.0/0000:10:00.0"), 0),
        (format!("{switch}/0000:02:01.0/0000:11:00.0"), 0),
        (format!("{switch}/0000:02:02.0/0000:12:00.0"), 0),
        (format!("{switch}/0000:02:03.0/0000:03:00.0/0000:04:00.0/0000:13:00.0"), 0),
        ("pci0000:00/0000:00:02.0/0000:14:00.0".into(), 0),
        ("pci0000:40/0000:40:01.0/0000:15:00.0".into(), 0),
        ("pci0000:80/0000:80:01.0/0000:16:00.0".into(), 1),
    ];
    for (node, (route, numa)) in (2..).zip(routes) {
        add_gpu(&host, node, (node + 0x0e) << 8, node.into(), "");
        host.pci(&route, numa);
    }
    let link = |name, text| host.write(&format!("{NODES}/{name}/properties"), text);
    link("2/io_links/0", "type 2\nnode_to 0\nweight 20\n");
    link("2/io_links/1", "type 11\nnode_to 3\nmin_bandwidth 50000\nmax_bandwidth 200000\n");
    link("2/io_links/2", "type 11\nnode_to 1\n");
    link("7/io_links/0", "type 11\nnode_to 8\nmin_bandwidth 0\nmax_bandwidth 0\n");

    let devices = discover(&host).1.devices;
    let links: Vec<_> = devices[1..].iter().map(|to| devices[0].link_to(to).unwrap()).collect();
    use Link::*;
    assert_eq!(links, [Direct(4), Switch, Switches, HostBridge, Numa, System]);
    assert_eq!(devices[6].link_to(&devices[5]), Some(Direct(1)));
    assert_eq!(devices[1].link_to(&devices[0]), Some(Direct(4)));
}

#[test]
fn new_uncorrected_errors_are_faults_of_every_partition() {
    let host = host();
    add_gpu(&host, 2, 0x0500, 7, "");
    add_gpu(&host, 3, 0x0501, 7, "");
    add_gpu(&host, 4, 0x0600, 8, "");
    let counts = format!("{}/ras/umc_err_count", host.pci("pci0000:00/0000:05:00.0", 0));
    host.write(&counts, "ue: 2\nce: 0\n");
    let (mut plugin, _) = discover(&host);
    let mut after = |text| {
        host.write(&counts, text);
        health(&mut plugin, "gpu")
    };
    assert_eq!(after("Query currently inaccessible\n"), NOTHING);
    assert_eq!(after("ue: 2\nce: 900\nde: 0\n"), NOTHING);
    let fault = |address| format!("{address}: uncorrected errors in umc rose by 1");
    assert_eq!(after("ue: 3\nce: 900\n"), [fault(0), fault(1)]);
    assert_eq!(after("ue: 3\nce: 900\n"), NOTHING);
}

#[test]
fn a_removed_gpu_is_faulty_alone_even_if_the_nodes_shift() {
    let host = host();
    (2..4).for_each(|node| add_gpu(&host, node, node << 8, node.into(), ""));
    let (mut plugin, _) = discover(&host);
    host.remove(&format!("{NODES}/2"));
    std::fs::rename(host.path(NODES).join("3"), host.path(NODES).join("2")).unwrap();
    assert_eq!(health(&mut plugin, "gpu"), ["0: KFD no longer lists it"]);
}

#[test]
fn a_client_occupies_only_the_gpus_where_it_has_memory_or_a_queue() {
    let host = host();
    (2..4).for_each(|node| add_gpu(&host, node, node << 8, node.into(), ""));
    for (file, value) in [
        ("41/vram_1002", 512 * MIB),
        ("41/vram_1003", 0),
        ("42/vram_1002", 0),
        ("42/vram_1003", 0),
        ("42/queues/0/gpuid", 1003),
        ("43/vram_1002", 0),
    ] {
        host.write(&format!("{CLIENTS}/{file}"), format!("{value}\n"));
    }
    let expected = ["0: pid 41 has 512 MiB", "1: pid 42 has 0 MiB"];
    assert_eq!(health(&mut discover(&host).0, "gpu"), expected);
}

#[test]
fn use_is_measured_for_whole_cards_alone() {
    let host = host();
    add_gpu(&host, 2, 0x0500, 7, "");
    add_gpu(&host, 3, 0x0501, 7, "");
    add_gpu(&host, 4, 0x0600, 8, "");
    for card in ["05", "06"].map(|bus| host.pci(&format!("pci0000:00/0000:{bus}:00.0"), 0)) {
        host.write(&format!("{card}/gpu_busy_percent"), "41\n");
        host.write(&format!("{card}/mem_info_vram_used"), format!("{GIB}\n"));
    }
    assert_eq!(measured(&mut discover(&host).0), ["2: Some(41)%, 1024 MiB"]);
}
