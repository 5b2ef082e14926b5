//! `spark env`, and the listener that it asks for.

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::*;

fn listening(lab: &Lab) -> usize {
    let server = procfs::process::Process::new(lab.server().unwrap().as_raw_pid()).unwrap();
    let own: Vec<_> = server.fd().unwrap().flatten().map(|fd| fd.target).collect();
    let all =
        server.tcp().unwrap().into_iter().filter(|it| it.state == procfs::net::TcpState::Listen);
    all.filter(|it| own.contains(&procfs::process::FDTarget::Socket(it.inode))).count()
}

#[test]
fn the_listener_is_off_until_it_is_asked_for_and_then_keeps_its_port() {
    let lab = lab("");
    lab.ok("jobs");
    assert_eq!(listening(&lab), 0);
    let user = Submitter::new(&lab);
    assert!(user.address.starts_with("127.0.0.1:"));
    lab.ok("shutdown");
    // Another program has it for a while.
    let intruder = TcpListener::bind(&user.address).unwrap();
    lab.ok("run -- true");
    assert_has(&lab.attempt("spark env").err, "`listen` under [yarn]");
    drop(intruder);
    until("it listens again", || user.call(&GetMetrics {}).is_ok());

    lab.ok("token revoke 1");
    lab.ok("shutdown");
    lab.ok("jobs");
    assert_eq!(listening(&lab), 0);
}

#[test]
fn a_reload_moves_the_listener_or_changes_nothing() {
    let lab = lab("");
    let old = Submitter::new(&lab);
    let taken = TcpListener::bind("127.0.0.2:0").unwrap();
    let address = taken.local_addr().unwrap();
    lab.configure(&configuration(
        &lab,
        &format!("[yarn]\nlisten = '{address}'\nstaging = 'shared'"),
    ));
    assert_has(&lab.attempt("reload").err, "nothing has changed");
    until("the old one answers", || old.call(&GetMetrics {}).is_ok());
    drop(taken);
    lab.ok("reload");
    assert_eq!(Submitter::new(&lab).address, address.to_string());
    assert_has(&lab.ok("spark env"), &format!("stagingDir=file://{}/shared\"", lab.home.display()));
    assert!(TcpStream::connect(&old.address).is_err());
}

#[test]
fn it_keeps_the_sites_settings_and_the_token_private() {
    let lab = lab("");
    lab.shell(r#"mkdir "it's"; echo hive > "it's/hive-site.xml"; echo old.invalid > "it's/yarn-site.xml""#);
    let script = r#"export HADOOP_CONF_DIR="it's" SPARK_SUBMIT_OPTS=-Xss4m
        eval "$($ALLOT spark env --staging "it's here")"; first=$(env)
        eval "$($ALLOT spark env --staging "it's here")"; [ "$first" = "$(env)" ]
        ls $HADOOP_CONF_DIR; cat $HADOOP_CONF_DIR/*; echo "$SPARK_SUBMIT_OPTS" "#;
    let shown = lab.shell(script);
    assert!(
        shown.starts_with("hive-site.xml\nresource-types.xml\nyarn-site.xml\nhive\n")
            && !shown.contains("old.invalid")
    );
    assert_has(
        &shown,
        &format!("-Xss4m \"-Dspark.yarn.stagingDir=file://{}/it's here\"", lab.work.display()),
    );

    let variables = lab.json("spark env");
    for name in ["HADOOP_TOKEN_FILE_LOCATION", "ALLOT_YARN_CURL"] {
        let file = Path::new(variables[name].as_str().unwrap());
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert_has(&lab.attempt("spark env --hadoop-conf nowhere").err, "cannot use nowhere");
    assert_has(&lab.attempt("spark env --staging a:b").err, "cannot spell");
}

#[test]
fn containers_inherit_only_a_few_variables() {
    let lab = lab("");
    let variables = lab.shell("TZ=Asia/Tokyo SECRET=1 $ALLOT spark env --json");
    let user = Submitter::with(&lab, &serde_json::from_str(&variables).unwrap());
    user.submit(user.draft("echo $TZ/$SECRET/$HADOOP_CONF_DIR > seen")).unwrap();
    assert_eq!(lab.await_file("seen"), "Asia/Tokyo//");
}
