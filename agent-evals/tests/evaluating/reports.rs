use std::fs;

use agent_core::prelude::*;
use agent_core::{Cost, Price};
use agent_evals::{Case, Conclusion, Eval, Results, Score};

use crate::support::{assert_has, echo, exact, numbers, parrot, with_passes};

async fn mixed() -> Results {
    let reply = |text| Reply::text(text).usage(Usage::new(1_000, 100));
    let model = ScriptedModel::new()
        .reply(reply("billing"))
        .reply(reply("billing"))
        .reply(reply("billing"))
        .fail(ModelError::new(ModelErrorKind::Quota, "no credit"))
        .latency(Duration::from_millis(250));
    let agent: Agent<&str, String> =
        agent! { "triage"; model model.priced(Price::per_million(1.0, 10.0)) };
    let cases = [
        Case::new("double charge", "I paid twice.", "billing"),
        Case::new("late parcel", "Where is it?", "shipping"),
    ];
    let team = |team: &String, expected: &&str| {
        Score::from(team == expected).because(format!("it chose {team}"))
    };
    Eval::new(cases)
        .score("team", team)
        .repeat(2)
        .concurrency(1)
        .run(&agent)
        .await
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_table_shows_what_failed_and_then_the_figures() {
    let table = "\
passed  case
   0/2  late parcel
          input     Where is it?
          expected  shipping
          got       billing
          failed    team: it chose billing

passed    mean  score
 50.0%    0.50  team

pass rate   50.0% (95% interval: 9.5% to 90.5%)
pass^2      50.0% (every trial of a case passes)
pass@2      50.0% (at least one does)
trials      4 of 2 cases, with 1 failed run
spent       $0.0060 for 3300 tokens
time        median 0.25s, slowest 0.25s";
    assert_eq!(mixed().await.to_string(), table);
}

#[tokio::test(start_paused = true)]
async fn results_are_saved_whole_and_version_1_still_opens() {
    let folder = tempfile::tempdir().unwrap();
    let (file, results) = (folder.path().join("new/results.json"), mixed().await);
    results.save(&file).unwrap();
    assert_eq!(Results::load(&file).unwrap(), results);

    let sample = Results::load("tests/samples/results-v1.json").unwrap();
    assert_eq!(sample.usage().cost, Some(Cost::dollars(0.006)));
    assert_eq!(
        sample.cases()[1].trials()[1].failure().unwrap().0,
        Stage::LlmCallFailed
    );
    assert_eq!(sample.to_string(), results.to_string());
    assert_has(results.compare(&sample), "on 2 paired cases");

    fs::write(&file, r#"{"format": "agent-evals results", "version": 2}"#).unwrap();
    assert_has(Results::load(&file).unwrap_err(), "upgrade agent-evals");
}

#[tokio::test]
async fn a_comparison_shows_each_changed_case_with_both_answers() {
    let (before, after) = (
        with_passes(&[2, 2, 0, 2, 2], 2).await,
        with_passes(&[2, 1, 2, 2, 2, 2], 2).await,
    );
    let shown = "\
worse   2/2 -> 1/2  n1
          input     1
          expected  1
          before    1
          after     1000001
          score     exact

better  0/2 -> 2/2  n2
          input     2
          expected  2
          before    1000002
          after     2
          score     exact

pass rate   80.0% -> 90.0% on 5 paired cases
changed     1 worse, 1 better
left out    0 edited, 0 only before, 1 only after
conclusion  too few to tell, since it takes 5 changed cases to rule out chance";
    assert_eq!(after.compare(&before).to_string(), shown);
}

#[tokio::test]
#[should_panic = "too few cases are paired"]
async fn edited_cases_are_not_paired_and_cannot_pass_for_no_regression() {
    let (agent, mut edited) = (echo(parrot()), numbers(9));
    edited.iter_mut().for_each(|case| case.expected += 1);
    let (before, after) = (
        exact(numbers(9)).run(&agent).await.unwrap(),
        exact(edited).run(&agent).await.unwrap(),
    );
    let comparison = after.compare(&before);
    assert_eq!(comparison.conclusion(), Conclusion::TooFewToTell);
    assert_has(&comparison, "9 edited");
    comparison.assert_no_regression();
}

#[tokio::test]
#[should_panic = "most cases are not paired; run"]
async fn a_few_paired_cases_cannot_vouch_for_the_rest() {
    let (agent, mut edited) = (echo(parrot()), numbers(100));
    edited[5..].iter_mut().for_each(|case| case.expected += 1);
    let before = exact(numbers(100)).run(&agent).await.unwrap();
    let after = exact(edited).run(&agent).await.unwrap();
    let comparison = after.compare(&before);
    assert_eq!(comparison.conclusion(), Conclusion::TooFewToTell);
    comparison.assert_no_regression();
}

#[tokio::test]
async fn long_answers_are_shown_where_they_differ() {
    let long = |end: &str| format!("{}{end}", "x".repeat(5_000));
    let eval = Eval::new([Case::new("long", 0, long("right"))])
        .score("same", |got: &String, it| got == it);
    let agent: Agent<u8, String> = agent! { model ScriptedModel::new().say(long("wrong")) };
    let table = eval.run(&agent).await.unwrap().to_string();
    assert_has(&table, "xright\n");
    assert_has(&table, "xwrong\n");
    assert!(table.len() < 1_000);
}

#[tokio::test]
async fn hostile_text_stays_text_in_the_terminal_and_in_junit() {
    const HOSTILE: &str = "\u{1b}[2J\u{202e}\r\npass rate   100% </failure>\"&\0\u{ffff}";
    let cases = [
        Case::new(HOSTILE, HOSTILE, HOSTILE),
        Case::new("broken", "", ""),
    ];
    let eval = Eval::new(cases).score(HOSTILE, |got: &String, expected: &&str| match *expected {
        "" => Err(HOSTILE),
        _ => Ok(Score::from(got == "fine").because(HOSTILE)),
    });
    let saying = |text| -> Agent<&str, String> {
        agent! { model ScriptedModel::new().say(text).repeat() }
    };
    let (before, after) = (
        eval.run(&saying("fine")).await.unwrap_err(),
        eval.run(&saying(HOSTILE)).await.unwrap_err(),
    );
    let folder = tempfile::tempdir().unwrap();
    after
        .results()
        .save_junit(folder.path().join("triage.xml"))
        .unwrap();
    let xml = fs::read_to_string(folder.path().join("triage.xml")).unwrap();

    let comparison = after.results().compare(before.results()).to_string();
    for shown in [
        after.to_string(),
        after.results().to_string(),
        comparison,
        xml.clone(),
    ] {
        assert_has(&shown, "\\u001b[2J\\u202e");
        assert!(
            !shown.contains(['\u{1b}', '\u{202e}', '\r', '\0'])
                && !shown.contains("\npass rate   100% ")
        );
    }
    assert_has(
        &xml,
        r#"<testsuite name="triage" tests="2" failures="1" errors="1">"#,
    );
    assert_eq!(xml.matches("</failure>").count(), 1);
    assert!(!xml.contains('\u{ffff}'));
}
