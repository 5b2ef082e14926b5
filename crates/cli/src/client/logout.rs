//! Whether systemd will kill a server started from here when its user logs out.

use std::fs;
use std::process::{Command, Stdio};

const REMEDY: &str = "to prevent that, run `allot shutdown`, `loginctl enable-linger` and \
                      `systemd-run --user -p KillMode=process allot serve`";

pub(crate) fn warning() -> Option<String> {
    let cgroups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let user = rustix::process::geteuid().as_raw();
    let cause = cause(&cgroups, user, ask_logind)?;
    Some(format!("systemd will kill allot's server and tasks when you log out ({cause}); {REMEDY}"))
}

/// `logind` gets an object, an interface and a property, and gives that property's value.
fn cause(
    cgroups: &str,
    user: u32,
    logind: impl Fn(&str, &str, &str) -> Option<bool>,
) -> Option<&'static str> {
    let is_in = |unit: &str| cgroups.contains(&format!("/user-{user}.slice/{unit}"));
    // Unless `KillExcludeUsers` is set, root is spared.
    if is_in("session-") && user != 0 {
        logind("", "Manager", "KillUserProcesses")?.then_some("KillUserProcesses is on")
    } else if is_in("user@") {
        let lingers = logind(&format!("/user/_{user}"), "User", "Linger")?;
        (!lingers).then_some("they run under your user manager, which does not linger")
    } else {
        None
    }
}

fn ask_logind(object: &str, interface: &str, property: &str) -> Option<bool> {
    let answer = Command::new("busctl")
        .args(["--timeout=2", "get-property", "org.freedesktop.login1"])
        .arg(format!("/org/freedesktop/login1{object}"))
        .args([&format!("org.freedesktop.login1.{interface}"), property])
        .stdin(Stdio::null())
        .output()
        .ok()?;
    str::from_utf8(&answer.stdout).ok()?.trim().strip_prefix("b ")?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::cause;

    #[test]
    fn warns_only_where_systemd_would_kill() {
        let ssh = "0::/user.slice/user-1000.slice/session-4.scope\n";
        let desktop = "0::/user.slice/user-1000.slice/user@1000.service/app.slice/term.scope\n";
        for (cgroups, kills, lingers, warns) in [
            (ssh, true, true, true),
            (ssh, false, false, false),
            (desktop, false, false, true),
            (desktop, true, true, false),
            ("0::/system.slice/allot.service\n", true, false, false),
        ] {
            let logind = |_: &str, _: &str, property: &str| {
                Some(if property == "Linger" { lingers } else { kills })
            };
            assert_eq!(cause(cgroups, 1000, logind).is_some(), warns, "{cgroups}");
        }
        assert_eq!(cause(ssh, 1000, |_, _, _| None), None);
    }
}
