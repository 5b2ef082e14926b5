//! Where a cluster's ResourceManagers listen.

use std::path::Path;

use super::files::Files;
use super::load::SITE;
use super::properties::Properties;
use super::{Fatal, Finding, Place, Severity, xml};

const CORE: &str = "core-site.xml";
const PREFIX: &str = "yarn.resourcemanager.";
const CLIENT_PORT: u16 = 8032;
const SCHEDULER_PORT: u16 = 8030;

/// One `host:port` in each list for each ResourceManager. Of several, one is active.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Managers {
    pub clients: Vec<String>,
    pub schedulers: Vec<String>,
}

impl Managers {
    pub(crate) fn at(address: &str, scheduler: Option<&str>) -> Self {
        let host = Self::host_and_port(address).map_or(address, |(host, _)| host);
        let scheduler = with_port(scheduler.unwrap_or(host), SCHEDULER_PORT);
        Self { clients: vec![with_port(address, CLIENT_PORT)], schedulers: vec![scheduler] }
    }

    pub(crate) fn host_and_port(address: &str) -> Option<(&str, Option<u16>)> {
        let (host, port) = match address.rsplit_once(':').filter(|_| !address.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().ok().filter(|&port| port > 0)?)),
            None => (address, None),
        };
        let is_name = host.chars().all(|c| c.is_alphanumeric() || "-._".contains(c));
        let is_ipv6 = host.starts_with('[') && host.ends_with(']');
        (is_ipv6 || (is_name && !host.is_empty())).then_some((host, port))
    }
}

fn with_port(address: &str, usual: u16) -> String {
    let (host, port) = Managers::host_and_port(address).unwrap_or((address, None));
    format!("{host}:{}", port.unwrap_or(usual))
}

pub(crate) fn read(folder: &Path) -> Result<Managers, Box<Finding>> {
    let (mut properties, mut files) = (Properties::default(), Files::default());
    let core = Some(folder.join(CORE)).filter(|path| path.exists());
    let site = folder.join(SITE);
    for path in core.iter().chain([&site]) {
        let source = files.open(path).map_err(|error| {
            Finding::new(&Place::whole(path), None, Fatal::Unreadable(error.to_string()))
        })?;
        for definition in xml::read(&source, &mut files, &properties.report) {
            properties.define(definition);
        }
    }

    let get = |key: &str| properties.get(&format!("{PREFIX}{key}"));
    let suffixes = match get("ha.enabled").and_then(|it| it.boolean()).zip(get("ha.rm-ids")) {
        Some((true, ids)) => ids.items().map(|id| format!(".{id}")).collect(),
        _ => vec![String::new()],
    };
    let address = |key: &str, suffix: &str, port| {
        let key = format!("{key}{suffix}");
        let Some(setting) = get(&key).or_else(|| get(&format!("hostname{suffix}"))) else {
            let key = format!("{PREFIX}{key}");
            properties.report.say(&Place::whole(&site), Some(&key), Fatal::NoManager);
            return None;
        };
        match Managers::host_and_port(setting.text()) {
            Some(_) => Some(with_port(setting.text(), port)),
            None => setting.refuse(setting.text(), "a host, or a host and a port"),
        }
    };
    let all = |key, port| suffixes.iter().filter_map(|suffix| address(key, suffix, port)).collect();
    let managers = Managers {
        clients: all("address", CLIENT_PORT),
        schedulers: all("scheduler.address", SCHEDULER_PORT),
    };
    let mut findings = properties.report.finish().into_iter();
    findings.find(|it| it.severity() == Severity::Error).map_or(Ok(managers), |it| Err(it.into()))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn managers(keys: &[(&str, &str)]) -> Result<[String; 2], String> {
        let folder = tempfile::tempdir().unwrap();
        let write = |file, keys: &[(&str, &str)]| {
            let lines = keys.iter().map(|(key, value)| {
                format!("<property><name>{PREFIX}{key}</name><value>{value}</value></property>\n")
            });
            let text = format!("<configuration>\n{}</configuration>", lines.collect::<String>());
            fs::write(folder.path().join(file), text).unwrap();
        };
        write(CORE, &[("head", "core")]);
        write(SITE, keys);
        let found = read(folder.path()).map_err(|finding| finding.to_string())?;
        Ok([found.clients.join(" "), found.schedulers.join(" ")])
    }

    #[test]
    fn an_address_beats_the_host_name() {
        let keys = [("hostname", "${yarn.resourcemanager.head}"), ("address", "rm:1")];
        assert_eq!(managers(&keys).unwrap(), ["rm:1", "core:8030"]);
    }

    #[test]
    fn high_availability_has_one_for_each_id() {
        let mut keys = vec![
            ("hostname", "alone"),
            ("ha.rm-ids", "a, b"),
            ("hostname.a", "one"),
            ("hostname.b", "two"),
            ("scheduler.address.b", "two:2"),
        ];
        assert_eq!(managers(&keys).unwrap(), ["alone:8032", "alone:8030"]);
        keys.push(("ha.enabled", "true"));
        assert_eq!(managers(&keys).unwrap(), ["one:8032 two:8032", "one:8030 two:2"]);
    }

    #[test]
    fn a_mistake_names_its_file_and_key() {
        let missing = managers(&[("address", "rm")]).unwrap_err();
        assert!(missing.contains("yarn-site.xml: yarn.resourcemanager.scheduler.address: this"));
        let wrong = managers(&[("hostname", "${unset}")]).unwrap_err();
        assert!(wrong.contains("xml:2: yarn.resourcemanager.hostname: \"${unset}\" is not a host"));
        let absent = read(Path::new("/nonexistent")).unwrap_err().to_string();
        assert!(absent.starts_with("/nonexistent/yarn-site.xml: cannot be read"));
    }
}
