//! Reading what a server said when a request failed.

use std::error::Error;
use std::time::{Duration, SystemTime};

use reqwest::Response;
use reqwest::header::HeaderMap;

/// The root cause, such as "Connection refused". reqwest's own words would name the URL.
pub(crate) fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(error.source(), |&error| error.source());
    causes
        .last()
        .map_or_else(|| "the request failed".to_owned(), ToString::to_string)
}

/// The start of an error's body, which is enough to quote however long it goes on.
pub(crate) async fn body_start(mut response: Response) -> String {
    let mut body = Vec::new();
    let read = async {
        while body.len() < 64 * 1024
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    let _ = tokio::time::timeout(Duration::from_secs(5), read).await;
    String::from_utf8_lossy(&body).into_owned()
}

pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

/// The delay that a server asks for. Negative, past and absurd values are none.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let number = |name, per_second: f64| {
        Duration::try_from_secs_f64(header(headers, name)?.parse::<f64>().ok()? / per_second).ok()
    };
    let date = || {
        httpdate::parse_http_date(header(headers, "retry-after")?)
            .ok()?
            .duration_since(SystemTime::now())
            .ok()
    };
    number("retry-after-ms", 1000.0)
        .or_else(|| number("retry-after", 1.0))
        .or_else(date)
        .filter(|delay| !delay.is_zero())
}
