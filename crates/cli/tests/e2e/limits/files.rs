//! Files and programs' output.

use crate::lab::*;

const USUAL_CAP: u64 = 256;

fn each(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect()
}

#[test]
fn a_file_or_pipe_without_end_is_refused() {
    let lab = Lab::new();
    lab.write("nodes.csv", "name,cpus\na,1");
    lab.write("zero.toml", "node.resources_file = '/dev/zero'");
    lab.write("pipe.toml", "node.resources_file = 'pipe'");
    lab.write("script.toml", "node.resources.gpu.script = 'flood'");
    lab.write("plugin.toml", "node.plugins = [{ name = 'a', command = './flood' }]");
    lab.shell(
        "mkdir zero piped large; mkfifo pipe piped/yarn-site.xml; ln -s /dev/zero zero/yarn-site.xml
        truncate -s 1G large/yarn-site.xml; echo 'exec cat /dev/zero' > flood; chmod +x flood",
    );
    for (cap, line, cause) in [
        (USUAL_CAP, "$ALLOT check --config /dev/zero", "too large: the limit is 4MiB"),
        (USUAL_CAP, "$ALLOT check --config pipe", "it is a pipe"),
        (USUAL_CAP, "$ALLOT check --hadoop-conf zero", "not a plain file"),
        (USUAL_CAP, "$ALLOT check --hadoop-conf piped", "not a plain file"),
        (USUAL_CAP, "$ALLOT check --hadoop-conf large", "the limit is 32MiB"),
        (USUAL_CAP, "$ALLOT discover --config zero.toml", "too large: the limit is 4MiB"),
        (USUAL_CAP, "$ALLOT discover --config pipe.toml", "is a pipe"),
        (USUAL_CAP, "$ALLOT discover --config script.toml", "printed more than 4 MiB"),
        (USUAL_CAP, "$ALLOT discover --config plugin.toml", "a line of more than 4 MiB"),
        (USUAL_CAP, "yes | $ALLOT spark check --properties-file /dev/stdin", "limit is 1MiB"),
        (USUAL_CAP, "yes | $ALLOT jobs --token-file -", "the limit is 64KiB"),
        (USUAL_CAP, "$ALLOT jobs --token-file /dev/zero", "the limit is 64KiB"),
        (400, "yes | $ALLOT submit --each-line -", "the limit is 128MiB"),
        (1200, "$ALLOT simulate --node-list nodes.csv --trace /dev/zero", "limit is 512MiB"),
    ] {
        lab.assert_refused(cap, line, cause);
    }
}

#[test]
fn a_kubeconfig_is_bounded_however_it_is_found_and_so_are_its_files() {
    let kubeconfig = |cluster: &str, user: &str| {
        format!(
            "contexts: [{{name: a, context: {{cluster: b, user: c}}}}]\n\
            clusters: [{{name: b, cluster: {{server: 'https://127.0.0.1:0', {cluster}}}}}]\n\
            users: [{{name: c, user: {{{user}}}}}]"
        )
    };
    for (key, variables) in [
        ("kubeconfig = '/dev/zero'", ""),
        ("", "KUBECONFIG=/dev/null:/dev/zero"),
        ("", "KUBECONFIG= HOME=$PWD"),
        ("kubeconfig = '../work/certificate-authority'", ""),
        ("kubeconfig = '../work/client-certificate'", ""),
        ("kubeconfig = '../work/client-key'", ""),
        ("", "KUBECONFIG=$PWD/tokenFile"),
    ] {
        let lab = Lab::new();
        lab.configure(&format!(
            "server.listen = '127.0.0.1:0'
            [[pool]]\nname = 'a'\ncpus = 1\nmemory = '1G'\nmin = 1\nmax = 1\nrun_as = 'nobody'
            [pool.kubernetes]\nimage = 'a'\ncontext = 'a'\n{key}"
        ));
        lab.shell("mkdir .kube; ln -s /dev/zero .kube/config");
        lab.write("certificate-authority", kubeconfig("certificate-authority: .kube/config", ""));
        for key in ["client-certificate", "client-key", "tokenFile"] {
            lab.write(key, kubeconfig("", &format!("{key}: .kube/config")));
        }
        let started = lab.capped(USUAL_CAP, &format!("{variables} $ALLOT jobs"));
        assert_eq!(started.code, Some(0), "{}", started.err);
        let error = || lab.json("pools")[0]["last_error"].clone();
        until("the pool has failed", || !error().is_null());
        assert_has(&error().to_string(), "too large: the limit is 16MiB");
    }
}

#[test]
fn toml_and_json_are_bounded() {
    let lab = Lab::new();
    let nested = |depth| format!("a = {}{}", "[".repeat(depth), "]".repeat(depth));
    for (text, cause) in [
        (nested(50), "nested more than 40 deep"),
        (nested(100_000), "max recursion depth"),
        (format!("[{}a]", "a.".repeat(100_000)), "max recursion depth"),
        (format!("[[queue]]\nname = '{}a'", "a.".repeat(32)), "at most 32 deep"),
        ("node.cpus = 1e308".into(), "the largest amount is"),
        (format!("node.memory = '{}G'", "9".repeat(100_000)), "the size is too large"),
        ("reclaim.grace = '99999999999999999999h'".into(), "expected a time"),
    ] {
        lab.write("in", text);
        lab.assert_refused(USUAL_CAP, "$ALLOT check --config in", cause);
    }
    lab.write("listed.toml", "node.resources_file = 'in'");
    for (addresses, cause) in [
        ("[".repeat(100_000), "recursion limit"),
        ("1e999999999".into(), "number out of range"),
        (each(4096, |n| format!("{n},")) + "-1", "at most 4096 devices"),
    ] {
        lab.write("in", format!(r#"[{{"name": "gpu", "addresses": [{addresses}]}}]"#));
        lab.assert_refused(USUAL_CAP, "$ALLOT discover --config listed.toml", cause);
    }
}

#[test]
fn hadoop_xml_cannot_multiply() {
    let lab = Lab::new();
    let set = |key: &str, value: &str| {
        format!(
            "<property name='{}' value='{value}'/>",
            key.replace("P.", "yarn.scheduler.capacity.")
        )
    };
    let document = |entities: &str, body: &str| format!("<!DOCTYPE c [{entities}]><c>{body}</c>");
    let plain = |body: String| document("", &body);
    let names = |count| each(count, |n| format!("q{n},"));
    let include = |name| format!("<include href='{name}'/>");
    for level in 0..40 {
        lab.write(&format!("deep{level}"), plain(include(format!("deep{}", level + 1))));
        lab.write(&format!("wide{level}"), plain(include(format!("wide{}", level + 1)).repeat(2)));
    }
    lab.write("wide30", "<c/>");
    let laughs = each(9, |n| format!("<!ENTITY e{n} '{}'>", format!("&e{};", n + 1).repeat(10)));
    let large = "x".repeat(100_000);
    let users = each(1000, |n| set(&format!("P.root.q{n}.acl_submit_applications"), "${large}"));
    for (text, cause) in [
        (document("<!ENTITY e SYSTEM 'wide30'>", "&e;"), "no external entity"),
        (document("<!ENTITY a '&b;'><!ENTITY b '&a;'>", "&a;"), "entity reference loop"),
        (document(&format!("{laughs}<!ENTITY e9 'ha'>"), "&e0;"), "the limit is 32 MiB"),
        (document(&format!("<!ENTITY e '{large}'>"), &"&e;".repeat(100_000)), "limit is 32 MiB"),
        (document(&each(101, |n| format!("<!ENTITY e{n} ''>")), ""), "more than 100 entities"),
        (plain(each(101, |n| format!("<a xmlns:a{n}='u'/>"))), "more than 100 namespaces"),
        (plain("<value>".repeat(50_000) + &"</value>".repeat(50_000)), "more than 32 deep"),
        (plain(include("capacity-scheduler.xml".into())), "it includes itself"),
        (plain(include("deep0".into())), "includes are nested more than 32 deep"),
        (plain(include("wide0".into())), "the limit is 32 MiB"),
        (plain(set("P.root.queues", "${a}") + &set("a", "${b}") + &set("b", "${a}")), "a cycle"),
        (plain(set("P.root.queues", &"${a}".repeat(11)) + &set("a", &large)), "1 MiB in one value"),
        (
            plain(set("P.root.queues", &names(1000)) + &set("large", &large) + &users),
            "64 MiB in all",
        ),
        (plain(set("P.root.queues", &names(20_001))), "more than 20000 queues"),
        (plain(set("yarn.resource-types", &names(101))), "more than 100 resource types"),
        (plain(set("P.root.accessible-node-labels", &names(1001))), "more than 1000 labels"),
        (
            plain(set("P.root.queues", "a") + &set("P.root.a.capacity", "1e999999999")),
            "1e999999999",
        ),
    ] {
        lab.write("capacity-scheduler.xml", text);
        lab.assert_refused(USUAL_CAP, "$ALLOT check --hadoop-conf . --cluster cpu=1", cause);
    }
}

#[test]
fn spark_properties_are_bounded() {
    let lab = Lab::new();
    let cores = "spark.executor.cores";
    for (text, cause) in [
        (format!("{cores} {}", format!("${{{cores}}}").repeat(40_000)), "is not a whole number"),
        (format!("{cores} ${{a}}\na ${{{cores}}}"), "is not a whole number"),
        (each(5001, |n| format!("spark.a{n} 1\n")), "more than 5000 settings"),
        ("spark.task.cpus 1e2000000000".into(), "is too large"),
        ("spark.task.cpus 1e-2000000000".into(), "more than 9 decimal places"),
    ] {
        lab.write("in", text);
        lab.assert_refused(USUAL_CAP, "$ALLOT spark check --properties-file in", cause);
    }
}

#[test]
fn tables_and_lines_are_bounded() {
    let lab = Lab::new();
    lab.write("nodes.csv", "name,cpus\na,1");
    lab.write("tasks.csv", "name\na");
    let trace = "$ALLOT simulate --node-list nodes.csv --trace in";
    let nodes = "$ALLOT simulate --node-list in --trace tasks.csv";
    for (line, text, cause) in [
        (trace, format!("name\n{}", ",".repeat(1 << 24)), "in:2: a line may have at most 1048576"),
        (trace, format!("name{}", each(256, |n| format!(",resource:r{n}"))), "at most 256 columns"),
        (trace, "name,tasks\na,2000000\nb,1".into(), "at most 2000000 tasks"),
        (trace, "name,duration\na,1e300".into(), "expected at most 10000000000"),
        (trace, "name,duration\na,10000000001".into(), "less than 300 years"),
        (nodes, "name,cpus,count\na,1,100001".into(), "at most 100000"),
        (nodes, "name,cpus,count,gpus\na,1,100000,256".into(), "with 1000000 GPUs"),
        (nodes, "name,cpus,gpus\na,1,257".into(), "at most 256"),
        ("$ALLOT submit --each-line in", "x".repeat(128 << 10), "in:1: a command can have at most"),
    ] {
        lab.write("in", text);
        lab.assert_refused(USUAL_CAP, line, cause);
    }
}
