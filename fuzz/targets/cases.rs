//! A file of cases. What loads must load the same however it is saved.

#![no_main]

use std::fmt::Debug;

use agent_core_fuzz::Scratch;
use agent_evals::Case;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Ticket {
    subject: String,
    order: Option<u32>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Team {
    Billing,
    Shipping,
}

fn load<In, Expected>(bytes: &[u8]) -> Option<Vec<Case<In, Expected>>>
where
    In: DeserializeOwned,
    Expected: DeserializeOwned,
{
    let loaded = Case::load(&Scratch::new(bytes).0);
    let refusal = loaded.as_ref().err().map(ToString::to_string);
    assert!(
        refusal.iter().all(|it| !it.contains(char::is_control)),
        "not one line: {refusal:?}"
    );
    loaded.ok()
}

fn check_saved_otherwise<In, Expected>(bytes: &[u8])
where
    In: Serialize + DeserializeOwned + PartialEq + Debug,
    Expected: Serialize + DeserializeOwned + PartialEq + Debug,
{
    let cases = load::<In, Expected>(bytes);
    if let Some(text) = str::from_utf8(bytes)
        .ok()
        .filter(|it| !it.contains(['\r', '\u{feff}']))
    {
        let on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let in_utf16 = Vec::from_iter(on_windows.encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(load(on_windows.as_bytes()), cases);
        assert_eq!(load(&in_utf16), cases);
    }
    if let Some(loaded) = &cases {
        let lines = String::from_iter(loaded.iter().map(|case| case.to_json().unwrap() + "\n"));
        assert_eq!(load(lines.as_bytes()), cases);
    }
}

/// Takes the text between the `~` as cells. A table of them that is quoted by the rules gives those
/// very cells, unless it is refused.
fn check_written_as_table(text: &str) {
    let cells = Vec::from_iter(text.split('~'));
    let (mut table, mut meant) = ("name,input,expected\n".to_owned(), Vec::new());
    for (row, [input, expected]) in cells.as_chunks().0.iter().enumerate() {
        let quoted = [input, expected].map(|cell| format!("\"{}\"", cell.replace('"', "\"\"")));
        table += &format!("row {row},{}\n", quoted.join(","));
        let [input, expected] = [input, expected].map(|cell| cell.trim().to_owned());
        meant.push(Case::new(format!("row {row}"), input, expected));
    }
    if let Some(loaded) = load(table.as_bytes()) {
        assert_eq!(loaded, meant, "{table}");
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    check_saved_otherwise::<String, String>(data);
    check_saved_otherwise::<Ticket, Team>(data);
    check_written_as_table(&String::from_utf8_lossy(data).replace(['\r', '\u{feff}'], ""));
});
