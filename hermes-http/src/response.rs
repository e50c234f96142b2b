//! Reading responses within limits.

use std::time::{Duration, SystemTime};

use reqwest::Response;
use reqwest::header::HeaderMap;

use crate::{HttpError, HttpErrorKind};

/// The whole body, or [`TooLarge`](HttpErrorKind::TooLarge) as soon as it passes `max_bytes`.
pub async fn read_body(response: Response, max_bytes: usize) -> Result<Vec<u8>, HttpError> {
    if response.content_length().is_none_or(|length| length <= max_bytes as u64)
        && let (body, false) = read_prefix(response, max_bytes).await?
    {
        return Ok(body);
    }
    let message = format!("the response is larger than the limit of {max_bytes} bytes");
    Err(HttpError::new(HttpErrorKind::TooLarge, message))
}

/// At most the first `max_bytes` of the body, and whether there was more.
pub async fn read_prefix(
    mut response: Response,
    max_bytes: usize,
) -> Result<(Vec<u8>, bool), HttpError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        let room = max_bytes - body.len();
        body.extend_from_slice(&chunk[..chunk.len().min(room)]);
        if chunk.len() > room {
            return Ok((body, true));
        }
    }
    Ok((body, false))
}

/// The wait that `retry-after-ms` or `retry-after` (seconds or a date) asks for.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let scaled = |text: &str, per_second: f64| {
        Duration::try_from_secs_f64(text.parse::<f64>().ok()? / per_second).ok()
    };
    header("retry-after-ms").and_then(|text| scaled(text, 1000.0)).or_else(|| {
        let text = header("retry-after")?;
        scaled(text, 1.0).or_else(|| {
            let date = httpdate::parse_http_date(text).ok()?;
            Some(date.duration_since(SystemTime::now()).unwrap_or_default())
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(pairs: &[(&'static str, &str)]) -> Option<Duration> {
        let header =
            |&(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
        retry_after(&pairs.iter().map(header).collect())
    }

    #[test]
    fn waits_are_read_in_every_form() {
        let millis = |count| Some(Duration::from_millis(count));
        assert_eq!(wait(&[("retry-after", "1.5")]), millis(1500));
        assert_eq!(wait(&[("retry-after", "9"), ("retry-after-ms", "250")]), millis(250));
        assert_eq!(wait(&[("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT")]), millis(0));
        let later = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(7200));
        assert!(wait(&[("retry-after", &later)]) > millis(3_600_000));
        for junk in ["-1", "NaN", "inf", "1e99", "soon", ""] {
            assert_eq!(wait(&[("retry-after", junk)]), None, "{junk}");
        }
    }
}
