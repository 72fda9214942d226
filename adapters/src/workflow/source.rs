//! The unparsed text of a workflow file and of its inputs.

use std::path::{Path, PathBuf};

use depute_actors::{Code, Error, MAX_PROMPT_BYTES, Result};
use serde::{Deserialize, Serialize};

use super::{MAX_WORKFLOW_BYTES, Workflow};
use crate::document::{escape_nonprintable_chars, quote_name, read_text_file};

const ERROR_CODE: Code = Code::InvalidSubagentSpec;

/// A workflow file and its inputs as text, as a client sends them to the daemon.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkflowSource {
    /// The path as the user typed it, for error messages.
    pub file: String,
    /// The contents of the file.
    pub text: String,
    /// The absolute directory that `prompt_file` is relative to.
    #[serde(rename = "folder")]
    pub directory: PathBuf,
    /// Pairs of input name and value.
    pub inputs: Vec<(String, String)>,
}

impl WorkflowSource {
    /// Reads the file, and each input: `NAME=TEXT`, `NAME=@FILE`, `NAME=@-` for standard
    /// input, or `NAME=@@TEXT` for text that starts with `@`.
    pub fn load(path: impl AsRef<Path>, inputs: &[String]) -> Result<Self> {
        let path = path.as_ref();
        let text = read_text_file(path, MAX_WORKFLOW_BYTES, ERROR_CODE)?;
        let mut directory = std::path::absolute(path).unwrap_or_default();
        directory.pop();

        let mut stdin_names = inputs
            .iter()
            .filter_map(|argument| argument.split_once('='))
            .filter(|(_, value)| *value == "@-")
            .map(|(name, _)| escape_nonprintable_chars(&quote_name(name)));
        if let (Some(first), Some(second)) = (stdin_names.next(), stdin_names.next()) {
            let message = format!(
                "The inputs {first} and {second} both read standard input. \
                 Pass one as NAME=@FILE."
            );
            return Err(Error::new(ERROR_CODE, message));
        }

        let inputs = inputs
            .iter()
            .map(|argument| read_input_argument(argument))
            .collect::<Result<_>>()?;
        Ok(Self {
            file: path.display().to_string(),
            text,
            directory,
            inputs,
        })
    }

    /// Like [`Workflow::parse`], and also sets the inputs.
    pub fn parse(&self) -> Result<Workflow> {
        let workflow = Workflow::parse(&self.file, &self.text, &self.directory)?;
        Ok(self.inputs.iter().fold(workflow, |workflow, (name, text)| {
            workflow.input(name, text.as_str())
        }))
    }
}

fn read_input_argument(argument: &str) -> Result<(String, String)> {
    let Some((name, value)) = argument.split_once('=') else {
        let quoted_argument = escape_nonprintable_chars(&quote_name(argument));
        return Err(Error::new(
            ERROR_CODE,
            format!("The input {quoted_argument} has no value. Write NAME=TEXT or NAME=@FILE."),
        ));
    };
    let text = match value.strip_prefix('@') {
        None => value.to_owned(),
        Some(text) if text.starts_with('@') => text.to_owned(),
        Some(file) => {
            let path = Path::new(if file == "-" { "/dev/stdin" } else { file });
            read_text_file(path, MAX_PROMPT_BYTES as u64, ERROR_CODE).map_err(|error| {
                Error::new(
                    ERROR_CODE,
                    format!(
                        "{} (For text that starts with @, write {name}=@@...)",
                        error.message
                    ),
                )
            })?
        }
    };
    Ok((name.trim().to_owned(), text))
}
