//! The console, through its router and on a paused clock. `replica` runs the tests in a browser.

mod access;
mod answering;
mod inbox;
#[cfg(feature = "cli")]
mod program;

use std::sync::Arc;

use agent_core::prelude::*;
use agent_core::{Filter, RunState, RunSummary, Store, Submission};
use axum::Router;
use axum::body::Body;
use axum::http::{Request, StatusCode};
use axum::response::Response;
use tokio::time::sleep;
use tower::ServiceExt;

use crate::desk::{console, desk};
use crate::site::{Site, assert_refused, whole};

const REFUND: &str = r#"call refund {"cents": 90}"#;
const CUT_OFF: &str = r#"call refund {"cents": 13}"#;
const RECEIPT: &str = r#"call send_receipt {"to": "ada"}"#;

impl Site {
    fn browser(&self, operator: &'static str) -> Browser {
        Browser::on(&self.store, operator)
    }

    /// Submits a run of the tenant `acme`, and gives it once it has come to rest.
    async fn run(&self, key: &str, script: &str) -> RunSummary {
        let submission = Submission::new().label("tenant", "acme");
        self.desk
            .submit_with(key, script.into(), submission)
            .await
            .unwrap();
        self.at_rest(key).await
    }

    async fn at_rest(&self, key: &str) -> RunSummary {
        sleep(Duration::from_secs(5)).await;
        self.store
            .runs(Filter::new().key(key))
            .await
            .unwrap()
            .items
            .remove(0)
    }
}

struct Browser {
    router: Router,
    operator: &'static str,
}

/// The address and the hidden fields of a form, as a page has them.
#[derive(Clone)]
struct Form {
    action: String,
    fields: String,
}

impl Browser {
    fn on(store: &Store, operator: &'static str) -> Self {
        Self {
            router: Router::new().nest("/{site}/agents", console(store).router()),
            operator,
        }
    }

    async fn send(&self, request: axum::http::request::Builder, body: String) -> Response {
        let request = request
            .header("operator", self.operator)
            .header("host", "desk.example");
        self.router
            .clone()
            .oneshot(request.body(Body::from(body)).unwrap())
            .await
            .unwrap()
    }

    /// Follows the response to its page, and gives that without its head.
    async fn page(&self, mut response: Response) -> (StatusCode, String) {
        while let Some(location) = response.headers().get("location") {
            response = self
                .send(Request::get(location.to_str().unwrap()), String::new())
                .await;
        }
        let (status, page) = whole(response).await;
        (
            status,
            page.rsplit("</head>")
                .next()
                .unwrap()
                .replace("<bdi dir=\"ltr\">", "")
                .replace("</bdi>", ""),
        )
    }

    async fn get(&self, path: &str) -> (StatusCode, String) {
        self.page(
            self.send(Request::get(format!("/eu/agents{path}")), String::new())
                .await,
        )
        .await
    }

    async fn read(&self, path: &str) -> String {
        let (status, page) = self.get(path).await;
        assert_eq!(status, StatusCode::OK, "{page}");
        page
    }

    /// The first form of the page that has these words.
    async fn form(&self, path: &str, words: &str) -> Form {
        let page = self.read(path).await;
        let mut forms = page
            .split("<form")
            .skip(1)
            .filter_map(|rest| rest.split("</form>").next());
        let form = forms
            .find(|form| form.contains(words))
            .unwrap_or_else(|| panic!("no {words} in {page}"));
        let attribute = |tag: &str, name: &str| {
            tag.split(&format!(" {name}=\""))
                .nth(1)
                .unwrap()
                .split('"')
                .next()
                .unwrap()
                .to_owned()
        };
        let hidden = form.split("<input type=\"hidden\"").skip(1);
        let fields = hidden.map(|input| {
            format!(
                "{}={}&",
                attribute(input, "name"),
                attribute(input, "value")
            )
        });
        Form {
            action: attribute(form, "action"),
            fields: fields.collect(),
        }
    }

    async fn post_with(
        &self,
        form: &Form,
        fields: &str,
        headers: &[(&str, &str)],
    ) -> (StatusCode, String) {
        let request =
            Request::post(&form.action).header("content-type", "application/x-www-form-urlencoded");
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        self.page(self.send(request, format!("{}{fields}", form.fields)).await)
            .await
    }

    async fn post(&self, form: &Form, fields: &str) -> (StatusCode, String) {
        self.post_with(form, fields, &[("origin", "http://desk.example")])
            .await
    }
}

fn path_of(run: &RunSummary) -> String {
    format!("/runs/{}", run.run_id)
}

fn group_of(run: &RunSummary) -> String {
    format!("/failures/{}", run.group.as_ref().unwrap())
}

#[track_caller]
fn assert_has(page: &str, words: &str) {
    assert!(page.contains(words), "no {words:?} in {page}");
}

/// Has a page stored for each of the desk's errors, which its receiver refuses.
fn refuse_pages(site: &Site) {
    let refuse = async |_| Err::<(), BoxError>("the pager is down".into());
    site.desk.agent().attach(site.store.outbox("pager", refuse));
}

async fn wait_until_pages_are_given_up() {
    tokio::time::advance(Duration::from_secs(25 * 60 * 60)).await;
    sleep(Duration::from_secs(120)).await;
}
