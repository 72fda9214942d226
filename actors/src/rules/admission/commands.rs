//! Validates a task's commands, their variables and its protected paths.

use std::path::{Component, Path};
use std::sync::LazyLock;

use globset::GlobBuilder;
use regex::Regex;

use super::reporter::ProblemReporter;
use crate::domain::Task;
use crate::rules::template;
use crate::text::{compile_regex, truncate_to_line};

/// Linux limits one argument or variable to 128 KiB, including its terminator.
pub(crate) const MAX_ARGUMENT_BYTES: usize = (128 << 10) - 1;

const MAX_GLOB_BYTES: usize = 1024;

pub(super) fn check_command_fields(task: &Task, reporter: &mut ProblemReporter) {
    for (field, command) in task.iter_commands() {
        if let Err(reason) = check_command(command, task.template) {
            reporter.report_invalid_field(field, format!("The command in {field} {reason}."));
        }
    }

    for name in task.env.keys().filter(|name| !is_variable_name(name)) {
        let message = format!(
            "{:?} in env is not a variable name. Use A-Za-z0-9_ and do not start with a digit.",
            truncate_to_line(name, 80)
        );
        reporter.report_invalid_field("env", message);
    }

    for glob in &task.protected_paths {
        if let Err(reason) = check_glob(glob, task.template) {
            let glob = truncate_to_line(glob, 200);
            let message = format!("{glob:?} in protected_paths is not a valid glob: {reason}.");
            reporter.report_invalid_field("protected_paths", message);
        }
    }
}

fn check_command(command: &str, is_in_template_task: bool) -> Result<(), String> {
    if command.trim().is_empty() {
        return Err("is empty".to_owned());
    }
    if command.contains('\0') {
        return Err("contains a NUL character".to_owned());
    }
    if command.len() > MAX_ARGUMENT_BYTES {
        return Err(format!(
            "has {} bytes, over the limit of {MAX_ARGUMENT_BYTES}. Move it into a script",
            command.len()
        ));
    }

    if is_in_template_task && let Some(tag) = find_template_tag(command) {
        return Err(format!(
            "contains `{}`, but a command is never a template. Pass the value in `env` and write \
             \"$NAME\", or pass it in `stdin`",
            truncate_to_line(tag, 80)
        ));
    }
    Ok(())
}

/// Returns the first Jinja tag in `command`. Other uses of braces, such as `${#list[@]}` or a Go
/// template with `{{.Id}}`, are not tags.
fn find_template_tag(command: &str) -> Option<&str> {
    static TAG: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r"(?s)\{\{.*?\}\}|\{%-? *(if|for|set) .*?%\}"));

    let tags: Vec<(&str, _)> = TAG
        .find_iter(command)
        .map(|tag| (tag.as_str(), template::find_references(tag.as_str(), true)))
        .collect();
    let has_go_field = tags
        .iter()
        .any(|(tag, _)| tag.contains("{.") || tag.contains(" ."));

    let (tag, _) = tags
        .into_iter()
        .find(|(tag, references)| match references {
            Ok(paths) => paths
                .iter()
                .any(|path| !has_go_field || matches!(&*path[0], "inputs" | "tasks" | "item")),
            Err(_) => tag.starts_with("{%"),
        })?;
    Some(tag)
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn check_glob(glob: &str, is_in_template_task: bool) -> Result<(), String> {
    let path = Path::new(glob);
    let has_parent_component = path
        .components()
        .any(|component| component == Component::ParentDir);
    if glob.trim().is_empty() || path.is_absolute() || has_parent_component {
        return Err("it must be a relative path without `..`".to_owned());
    }
    if glob.starts_with('!') {
        return Err("`!` does not exclude paths".to_owned());
    }
    if is_in_template_task && glob.contains("{{") {
        return Err("it is not rendered as a template".to_owned());
    }
    if glob.len() > MAX_GLOB_BYTES {
        return Err(format!("it exceeds {MAX_GLOB_BYTES} bytes"));
    }

    match GlobBuilder::new(glob).literal_separator(true).build() {
        Ok(_) => Ok(()),
        Err(error) => Err(error.kind().to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_jinja_tags_make_a_command_invalid() {
        for (command, expected_tag) in [
            ("pytest {{ inputs.path }}", Some("{{ inputs.path }}")),
            ("echo {{name}}", Some("{{name}}")),
            ("{% if inputs.x %}a{% endif %}", Some("{% if inputs.x %}")),
            ("docker ps -f '{{.Id}}' {{ item }}", Some("{{ item }}")),
            ("docker ps --format '{{range .Ports}}x{{end}}'", None),
            (
                "echo ${#list[@]} ${name%.rs} && curl -w '%{http_code}'",
                None,
            ),
            (r#"echo '{"a":{"b":1}}'"#, None),
        ] {
            assert_eq!(find_template_tag(command), expected_tag, "{command}");
        }
    }
}
