//! Makes the calls that a server would to the first pool of a configuration, for the interop tests.
//!
//!     drive_pool CONFIG INSTALLATION FOLDER
//!
//! Each line of input is `start NAME TOKEN`, `stop NAME` or `list`, and gets one line of JSON.

use std::error::Error;
use std::{env, io};

use allot_config::ConfigFile;
use allot_pools::{Pool, Recipe, Stage};
use serde_json::{Value, json};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [config, installation, folder] = &arguments[..] else {
        return Err("expected CONFIG INSTALLATION FOLDER".into());
    };
    let config = ConfigFile::read(config.as_ref())?.config;
    let mut pool = allot_pools::open(Recipe {
        config: config.pools.into_iter().next().ok_or("the configuration has no pool")?,
        installation: installation.clone(),
        folder: folder.into(),
        own_program: env::current_exe()?,
        yarn_names: config.yarn.all_names(),
    })?;
    for line in io::stdin().lines() {
        let answer = call(&mut *pool, &line?);
        println!("{}", answer.unwrap_or_else(|error| json!({ "error": error.to_string() })));
    }
    Ok(())
}

fn call(pool: &mut dyn Pool, line: &str) -> Result<Value, Box<dyn Error>> {
    match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
        ["start", name, token] => pool.start(name, token)?,
        ["stop", name] => pool.stop(name)?,
        ["list"] => {
            let listing = pool.list()?;
            let agents = listing.agents.into_iter().map(|(name, stage)| match stage {
                Stage::Waiting(reason) => (name, json!(["waiting", reason])),
                Stage::Running => (name, json!(["running", null])),
                Stage::Ended(how) => (name, json!(["ended", how])),
            });
            return Ok(json!({ "agents": Value::from_iter(agents), "warnings": listing.warnings }));
        }
        _ => return Err("expected start, stop or list".into()),
    }
    Ok(json!({}))
}
