#![cfg(test)]
#![deny(warnings, clippy::pedantic)]

include!("../../pass/shared/bodies.rs");

#[test]
fn every_kind_of_body_works_on_edition_2021_under_another_name() {
    run_bodies();
}
