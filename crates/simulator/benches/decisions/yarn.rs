//! Builds and starts YARN's side, which is in `yarn/`.

use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;

use crate::Result;
use crate::options::Options;

/// The fastest collector that was found. On 2,000 nodes, a smaller heap slows it.
const JAVA_OPTIONS: [&str; 2] = ["-XX:+UseParallelGC", "-Xmx192m"];

/// It lacks the paths of the workload and the log. `None` if Java or Hadoop is absent.
pub(crate) fn command(options: &Options) -> Result<Option<Command>> {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let jars = package.join("../../target/interop/yarn");
    let pinned = std::fs::read(package.join("../../.ci/yarn-jars.txt"))?;
    if std::fs::read(jars.join("yarn-jars.txt")).ok() != Some(pinned) {
        return Ok(None);
    }
    let classes = options.file("classes");
    std::fs::create_dir_all(&classes)?;
    let class_path = std::env::join_paths([&classes, &jars.join("*")])?;
    let sources = package.join("benches/decisions/yarn");

    // Compiled apart, or the compiler would count towards YARN's memory.
    let mut javac = Command::new("javac");
    javac.args(["-Xlint", "-proc:none", "-cp"]).arg(&class_path).arg("-d").arg(&classes);
    match javac.arg("-sourcepath").arg(&sources).arg(sources.join("Replay.java")).status() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        status => status?.success().then_some(()).ok_or("YARN's side does not compile")?,
    }

    let mut java = Command::new("java");
    // With an empty hosts file, Java resolves no name.
    java.arg("-Djdk.net.hosts.file=/dev/null").args(JAVA_OPTIONS).args(&options.java);
    java.arg("-cp").arg(class_path).arg("Replay");
    Ok(Some(java))
}
