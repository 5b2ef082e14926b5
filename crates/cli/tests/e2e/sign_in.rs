//! Who gets an answer over HTTP.

use serde_json::Value;

use crate::http::Web;
use crate::lab::*;

#[test]
fn only_health_is_open() {
    let lab = Lab::new();
    let stranger = lab.api().stranger();
    assert!(stranger.host.starts_with("127.0.0.1:"), "{}", stranger.host);
    let document: Value = serde_json::from_str(&lab.ok("generate openapi")).unwrap();
    let documented = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        let path = ["{id}", "{index}", "{name}", "{path}"]
            .iter()
            .fold(path.clone(), |path, gap| path.replace(gap, "1"));
        methods.as_object().unwrap().keys().map(move |method| (method.to_uppercase(), path.clone()))
    });
    let others = ["/", "/jobs/1", "/app.js", "/metrics", "/api/v1/openapi.json", "/health"];
    let all: Vec<_> = documented.chain(others.map(|path| ("GET".into(), path.into()))).collect();
    assert!(all.len() > 30, "{all:?}");
    let guesser = stranger.with(&format!(
        "Authorization: Bearer {}",
        allot_protocol::token::Secret::random().to_text()
    ));
    for (method, path) in all {
        let status = if path.ends_with("/health") { 200 } else { 401 };
        let got = [&stranger, &guesser].map(|web| web.send(&method, &path, "").status);
        assert_eq!(got, [status; 2], "{method} {path}");
    }
}

#[test]
fn a_link_works_once_and_is_no_token() {
    let lab = Lab::new();
    let made = lab.json("dashboard");
    let (stranger, path) = Web::at(&made["url"]);
    let code = path.split_once('=').unwrap().1;
    assert_eq!(
        stranger.with(&format!("Authorization: Bearer {code}")).send("GET", "jobs", "").status,
        403
    );
    assert_eq!(stranger.send("HEAD", &path, "").header("set-cookie"), "");

    let browser = Web::signed_in(&made);
    assert_has(&browser.send("GET", "/queues", "").text, "app.js");
    lab.kill_server();
    lab.ok("jobs");
    assert_eq!(stranger.send("GET", &path, "").status, 401);
    assert_eq!(browser.get("me")["operator"], true);

    // Nor is a sign-in a link.
    let session = lab.json("token create --api")["token"].as_str().unwrap().to_owned();
    assert_eq!(stranger.send("GET", &format!("/sign-in?code={session}"), "").status, 401);
}

#[test]
fn a_sign_in_acts_only_from_its_own_pages_and_runs_nothing() {
    let lab = Lab::new();
    let (browser, job) = (Web::signed_in(&lab.json("dashboard")), lab.occupy(""));
    let cancel = format!("jobs/{job}/cancel");
    for header in [
        "X-None: 1",
        "Sec-Fetch-Site: same-site",
        "Sec-Fetch-Site: cross-site",
        "Origin: http://127.0.0.1:1",
        "Origin: null",
    ] {
        browser.with(header).send("POST", &cancel, "").assert_refused(403, "own pages");
    }
    assert_eq!(lab.state(job), "running");

    let page = browser.with(&format!("Origin: http://{}", browser.host));
    let order = r#"{"command": ["true"], "folder": "/"}"#;
    for (path, body) in [("jobs", order), ("jobs/1/rerun", ""), ("reload", ""), ("shutdown", "")] {
        assert_eq!(page.send("POST", path, body).status, 403, "{path}");
    }
    page.ok("POST", &cancel, &Value::Null);
    lab.await_state(job, "cancelled");
}
