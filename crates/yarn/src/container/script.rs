//! The shell script that starts a container's program, quoted as YARN quotes it.
//!
//! Values and the command are shell text that stands between double quotes, and Spark escapes for that.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use super::Cause;
use crate::messages::LaunchContext;

pub(super) struct Script {
    /// Each comes after those that it refers to.
    variables: Vec<(String, String)>,
    command: String,
}

impl Script {
    pub(super) fn new(context: &LaunchContext, logs: &Path) -> Result<Self, Cause> {
        let expand = |text: &str| {
            let text = text.replace("<LOG_DIR>", &logs.to_string_lossy()).replace("<CPS>", ":");
            with_variables(&text.replace("<ADD_OPENS>", ""))
        };
        let mut left = BTreeMap::new();
        for variable in &context.variables {
            if !is_name(&variable.name) {
                return Err(Cause::Variable(variable.name.clone()));
            }
            left.insert(variable.name.clone(), expand(&variable.value));
        }
        let mut variables = Vec::new();
        // Depth first. In a circle, one of them has to be first.
        let mut path = Vec::new();
        while let Some(last @ (_, value)) = &path.pop().or_else(|| left.pop_first()) {
            match references(value).find_map(|name| left.remove_entry(name)) {
                Some(earlier) => path.extend([last.clone(), earlier]),
                None => variables.push(last.clone()),
            }
        }
        // What would go to these files goes to the task's log.
        let streams = [
            "1> <LOG_DIR>/stdout",
            "2> <LOG_DIR>/stderr",
            "1><LOG_DIR>/stdout",
            "2><LOG_DIR>/stderr",
        ];
        let command = streams
            .iter()
            .fold(context.command.join(" "), |text, it| text.replace(&format!(" {it}"), ""));
        Ok(Self { variables, command: expand(&command) })
    }

    /// Whether the command refers to a variable that the script does not set.
    pub(super) fn needs(&self, name: &str) -> bool {
        references(&self.command).any(|it| it == name)
            && self.variables.iter().all(|(set, _)| set != name)
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.variables
            .iter()
            .try_for_each(|(name, value)| writeln!(f, "export {name}=\"{value}\""))?;
        writeln!(f, "exec /bin/bash -c \"{}\"", self.command)
    }
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_in_name)
}

/// `{{NAME}}` becomes `${NAME}`. YARN would also mangle other double braces, as in JSON.
fn with_variables(text: &str) -> String {
    let mut parts = text.split("{{");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |done, part| match part.split_once("}}").filter(|(name, _)| is_name(name)) {
        Some((name, rest)) => format!("{done}${{{name}}}{rest}"),
        None => format!("{done}{{{{{part}"),
    })
}

fn references(text: &str) -> impl Iterator<Item = &str> {
    text.split('$')
        .skip(1)
        .filter_map(|rest| rest.trim_start_matches('{').split(|c| !is_in_name(c)).next())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::messages::Variable;

    fn output(variables: &[(&str, &str)], command: &[&str]) -> String {
        let variables = variables
            .iter()
            .map(|&(name, value)| Variable { name: name.into(), value: value.into() });
        let command = command.iter().map(|&word| word.to_owned()).collect();
        let context =
            LaunchContext { variables: variables.collect(), command, ..Default::default() };
        let script = Script::new(&context, "/logs".as_ref()).unwrap().to_string();
        let ran = Command::new("/bin/bash").args(["-c", &script]).env_clear().output().unwrap();
        String::from_utf8(ran.stdout).unwrap()
    }

    #[test]
    fn sets_a_variable_after_those_that_it_uses() {
        let variables = [
            ("A", "{{Z}}<CPS>$M"),
            ("M", "${Z}m$M"),
            ("Z", "<LOG_DIR>"),
            ("X", "$Y"),
            ("Y", "y$X"),
        ];
        assert_eq!(output(&variables, &["echo $A $X"]), "/logs:/logsm y\n");
    }

    #[test]
    fn takes_sparks_escapes_and_keeps_its_output() {
        let words = [
            "printf '%s|'",
            r#"'a \$b \"c\" '\''d'"#,
            "'{{1}} {\\\"a\\\":{}}'",
            "1>",
            "<LOG_DIR>/stdout",
            "2><LOG_DIR>/stderr",
        ];
        assert_eq!(output(&[], &words), r#"a $b "c" 'd|{{1}} {"a":{}}|"#);
    }
}
