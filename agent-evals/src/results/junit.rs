//! Results as JUnit XML, for the test view of a CI service.

use std::io::{self, Write};
use std::path::Path;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::saved::replace;
use super::table::details;
use super::{CaseResult, Results};
use crate::cases::FileError;
use crate::text::one_line;

impl Results {
    /// Writes a JUnit report with a test for each case, in a suite named after the file. A case
    /// with a failed trial is a failure, and one with a trial that was not scored is an error.
    pub fn save_junit(&self, path: impl AsRef<Path>) -> Result<(), FileError> {
        let path = path.as_ref();
        let suite = legal(&one_line(
            &path.file_stem().unwrap_or_default().to_string_lossy(),
        ));
        let count = |kind| {
            let cases = self.cases.iter();
            cases
                .filter(|case| self.problem(case) == Some(kind))
                .count()
                .to_string()
        };
        replace(path, |file| {
            let mut xml = Writer::new_with_indent(file, ' ', 2);
            xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
            xml.create_element("testsuites")
                .write_inner_content(|xml| {
                    xml.create_element("testsuite")
                        .with_attribute(("name", suite.as_str()))
                        .with_attribute(("tests", self.cases.len().to_string().as_str()))
                        .with_attribute(("failures", count("failure").as_str()))
                        .with_attribute(("errors", count("error").as_str()))
                        .write_inner_content(|xml| {
                            self.cases
                                .iter()
                                .try_for_each(|case| self.write_case(xml, &suite, case))
                        })?;
                    Ok(())
                })?;
            writeln!(xml.get_mut())
        })
    }

    /// The element that says what is wrong with the case, if anything is.
    fn problem(&self, case: &CaseResult) -> Option<&'static str> {
        match case.trials.len() < self.repeat {
            true => Some("error"),
            false => case.first_failed().map(|_| "failure"),
        }
    }

    fn write_case(
        &self,
        xml: &mut Writer<impl Write>,
        suite: &str,
        case: &CaseResult,
    ) -> io::Result<()> {
        let seconds = case
            .trials
            .iter()
            .fold(0.0, |sum, trial| sum + trial.time().as_secs_f64());
        let test = xml
            .create_element("testcase")
            .with_attribute(("name", legal(&one_line(&case.name)).as_str()))
            .with_attribute(("classname", suite))
            .with_attribute(("time", format!("{seconds:.3}").as_str()));
        let Some(problem) = self.problem(case) else {
            return test.write_empty().map(drop);
        };
        let (passes, scored) = (case.passes(), case.trials.len());
        let message = match self.repeat.saturating_sub(scored) {
            0 => format!("{passes} of {scored} trials passed"),
            missing => format!("{missing} of {} trials were not scored", self.repeat),
        };
        test.write_inner_content(|xml| {
            xml.create_element(problem)
                .with_attribute(("message", message.as_str()))
                .write_text_content(BytesText::new(&legal(&details(case).join("\n"))))
                .map(drop)
        })
        .map(drop)
    }
}

/// XML forbids these two characters, besides the controls that `one_line` has spelled out.
fn legal(text: &str) -> String {
    text.replace('\u{fffe}', "\\ufffe")
        .replace('\u{ffff}', "\\uffff")
}
