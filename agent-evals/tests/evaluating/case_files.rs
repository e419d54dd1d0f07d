use agent_evals::{Case, FileError};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::support::assert_has;

#[derive(Debug, PartialEq, Deserialize)]
enum Team {
    Billing,
    CustomerCare,
}

const CSV: &str =
    "name,input,expected\ntwice,\"Paid\n\"\"twice\"\"\",Billing\n007,Café?,CustomerCare\n";
const JSON: &str = r#"{"name": "twice", "input": "Paid\n\"twice\"", "expected": "Billing"}
{"name": "007", "input": "Café?", "expected": "CustomerCare"}
"#;

fn load<In: DeserializeOwned, Expected: DeserializeOwned>(
    name: &str,
    bytes: impl AsRef<[u8]>,
) -> Result<Vec<Case<In, Expected>>, FileError> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    Case::load(folder.path().join(name))
}

/// The text with each kind of line end, in each encoding.
fn as_saved(text: &str) -> Vec<Vec<u8>> {
    let ends = ["\n", "\r\n", "\r"].map(|end| text.replace('\n', end));
    let encoded = ends.iter().flat_map(|text| {
        let marked = format!("\u{feff}{text}");
        let little = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        [
            text.trim_end().into(),
            text.clone().into(),
            marked.into(),
            little,
            big,
        ]
    });
    encoded.collect()
}

#[test]
fn a_file_as_people_save_it_gives_the_same_cases() {
    let clean = [
        Case::new("twice", "Paid\n\"twice\"".to_owned(), Team::Billing),
        Case::new("007", "Café?".to_owned(), Team::CustomerCare),
    ];
    let tables = [
        CSV.to_owned(),
        CSV.replace("name,input,expected", " Name , INPUT ,\"Expected\""),
        CSV.replace("Billing", " billing ").replace("CustomerCare", "Customer care"),
        CSV.replace("\n007", "\n\n,,\n  \n007") + ",,\n\n",
        CSV.replace("\n007", "\nname,input,expected\n007"),
        CSV.replace("\n007", "\n\u{feff}name,input,expected\n007"),
        CSV.replace("expected\n", "expected\n---,:---:,---\n"),
        CSV.replace("expected\n", "expected,\"notes\n(free)\"\n"),
        format!("Input\n\"Our cases, May,,\n\n{CSV}"),
        format!("sep=,\n{CSV}"),
        "expected,notes,input,name,\nBilling,a,\"Paid\n\"\"twice\"\"\",twice,\nCustomerCare,,Café?,007\n".to_owned(),
    ];
    let tables = tables
        .iter()
        .flat_map(|table| [",", ";", "\t", "|"].map(|by| ("a.csv", table.replace(',', by))));
    let lines = [
        JSON.to_owned(),
        JSON.replacen("}\n", "}\n\u{feff}", 1),
        JSON.replace("}\n", "}\n\n").replace("\"input", "\"Input"),
        format!("[\n{}]", JSON.replacen("}\n", "},\n", 1)),
    ];
    for (name, text) in tables.chain(lines.map(|text| ("a.JSONL", text))) {
        for bytes in as_saved(&text) {
            assert_eq!(load(name, bytes).expect(&text), clean, "{text}");
        }
    }
}

#[test]
fn a_bad_file_is_refused_with_the_line_and_the_cause() {
    let row = |row: &str| ("a.csv", format!("Title\n{CSV}\n{row}\nlast,x,Billing\n"));
    let line = |line: &str| ("a.jsonl", format!("{JSON}\n{line}\n"));
    for ((name, text), line, cause) in [
        (row("a,b,Sales"), 7, "unknown variant `Sales`"),
        (row("a,b, c,Billing"), 7, "cell 4 has no column"),
        (row("a,b,Billing,"), 7, "cell 4 has no column"),
        (row("name,expected,input"), 7, "a second header"),
        (row("name,input,expected,history"), 7, "a second header"),
        (
            ("a.csv", format!("input,expected\na,Billing\n{CSV}")),
            3,
            "a second header",
        ),
        (row("Total: 2,,"), 7, "a footer"),
        (row("Checked in May,,"), 7, "a footer"),
        (row("Total,2,"), 7, "a footer"),
        (row("a,\"oops,Billing\nb,5\",Billing"), 7, "join whole rows"),
        (
            (
                "a.tsv",
                "input\texpected\n\"\tBilling\n\"\tBilling".to_owned(),
            ),
            2,
            "join whole rows",
        ),
        (
            ("a.csv", "input,expected,\"my\nnotes\"\na,Sales,".to_owned()),
            3,
            "unknown variant",
        ),
        (
            line(r#"{"input": "a", "input": "b"}"#),
            4,
            "`input` stands twice",
        ),
        (
            line(r#"{"input": "a", "Input": "b"}"#),
            4,
            "`input` stands twice",
        ),
        (
            line(r#"{"input": [{"id": 1, "id": 2}]}"#),
            4,
            "`id` stands twice",
        ),
        (row("Total: 2"), 7, "the row ends before its `input`"),
        (row("a,b,\"Billing"), 7, "is not closed"),
        (
            row("a,\"b\" c,Billing"),
            7,
            "goes on after its closing quote",
        ),
        (row("a, \"b\",Billing"), 7, "a space stands before"),
        (row("007,b,Billing"), 7, "on line 5 too"),
        (
            ("a.csv", "question,answer\na,b".to_owned()),
            1,
            "no header has a column `input`",
        ),
        (
            ("a.csv", "input,expectd\na,b".to_owned()),
            2,
            "no column `expected`",
        ),
        (
            ("a.csv", "input,Input,expected\n".to_owned()),
            1,
            "two columns",
        ),
        (
            line(r#"{"input": "a", "expectd": "Billing"}"#),
            4,
            "has no `expected`",
        ),
        (
            line(r#"{"input": 1, "expected": "Billing"}"#),
            4,
            "`input`: invalid type",
        ),
        (line("{input: 1}"), 4, "not JSON"),
        (line("7"), 4, "must be an object"),
    ] {
        for bytes in as_saved(&text) {
            let error = load::<String, Option<Team>>(name, bytes).expect_err(&text);
            assert_has(&error, &format!("{name}, line {line}: "));
            assert_has(&error, cause);
        }
    }
    let latin = load::<String, ()>("a.csv", b"input\nok\nCaf\xe9").unwrap_err();
    assert_has(latin, "line 3: this is not UTF-8");
    assert_has(
        load::<String, ()>("a.csv", "input\n\n").unwrap_err(),
        "no cases",
    );
}

#[test]
fn a_struct_is_read_from_a_column_for_each_field() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Order {
        post_code: String,
        price: f64,
        is_paid: bool,
        items: Option<Vec<u8>>,
    }
    let header = "Input.Post code;input.price;input.is_paid;input.items\n";
    let cases = load("a.csv", format!("{header}007;1.5;TRUE;[1,2]\n1;2;no;")).unwrap();
    let order = Order {
        post_code: "007".to_owned(),
        price: 1.5,
        is_paid: true,
        items: Some(vec![1, 2]),
    };
    assert_eq!(cases[0], Case::new("case 1", order, ()));
    assert_eq!(cases[1].input.items, None);

    let refusal = |text: String| load::<Order, ()>("a.csv", text).unwrap_err();
    assert_has(
        refusal(format!("{header}007;1,5;TRUE;")),
        "line 2: `input.price`: `1,5` is not a number",
    );
    assert_has(
        refusal(format!("{}1;2;no;", header.replace("items", "itmes"))),
        "unknown field `itmes`",
    );
}

#[test]
fn a_number_is_read_only_if_it_can_mean_one_thing() {
    assert_eq!(
        load::<u32, ()>("a.csv", "input\n1042.0").unwrap()[0].input,
        1042
    );
    assert_has(
        load::<u32, ()>("a.csv", "input\n1.000").unwrap_err(),
        "not a whole number",
    );
    assert_has(
        load::<f64, ()>("a.csv", "input\nNaN").unwrap_err(),
        "not a number",
    );
}

#[test]
fn a_markdown_table_is_read_without_its_rule() {
    let table = "| name | input | expected |\n|-|:--|--:|\n| a | hi | x |\n| b | - | - |\n";
    let case = |name, input: &str, it: &str| Case::new(name, input.to_owned(), it.to_owned());
    let cases = [case("a", "hi", "x"), case("b", "-", "-")];
    assert_eq!(load("a.md", table).unwrap(), cases);
}

#[test]
fn a_case_that_only_resembles_a_mistake_is_read() {
    let table = "name,input,expected\nmail,\"Hi, Bo\nThanks, Al\",x\nempty,,x\ntotal,1+1,2\n";
    let cases = load::<String, String>("a.csv", table).unwrap();
    let inputs = Vec::from_iter(cases.iter().map(|case| &case.input));
    assert_eq!(inputs, ["Hi, Bo\nThanks, Al", "", "1+1"]);
}

#[test]
fn a_table_that_ends_inside_a_quoted_cell_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cases.csv");
    std::fs::write(&path, "input,expected\nWhere is it?,\"At the dep").unwrap();
    let error = Case::<String, String>::load(path).unwrap_err();
    assert_eq!(error.line(), Some(2));
    assert!(error.to_string().contains("is not closed"), "{error}");
}
