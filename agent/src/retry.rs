//! Whether a failed request is sent again, and when.

use std::time::Duration;

use tollgate_protocol::MAX_RETRIES;

const FIRST_DELAY: Duration = Duration::from_millis(500);
/// A server that wants a longer wait has run out of something that waiting won't bring back.
const MAX_DELAY: Duration = Duration::from_secs(120);

/// A request that gave no whole reply.
#[derive(Debug)]
pub(crate) struct Fault {
    pub(crate) message: String,
    /// The HTTP status, if that is what failed. Otherwise the stream did.
    pub(crate) status: Option<u16>,
    pub(crate) retry_after: Option<Duration>,
}

impl Fault {
    pub(crate) fn in_stream(message: impl Into<String>) -> Self {
        Self { message: message.into(), status: None, retry_after: None }
    }

    /// How long to wait after `retries` earlier retries, or `None` to give up.
    pub(crate) fn delay(&self, retries: u32) -> Option<Duration> {
        let may_pass = matches!(self.status, None | Some(408 | 409 | 429 | 500 | 502..));
        let delay = self.retry_after.unwrap_or(FIRST_DELAY * 2u32.pow(retries));
        (may_pass && retries < MAX_RETRIES && delay <= MAX_DELAY).then_some(delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delays(status: Option<u16>, retry_after: Option<u64>) -> Vec<u128> {
        let retry_after = retry_after.map(Duration::from_secs);
        let fault = Fault { message: String::new(), status, retry_after };
        (0..).map_while(|retries| fault.delay(retries)).map(|delay| delay.as_millis()).collect()
    }

    #[test]
    fn what_may_pass_is_retried_ever_more_slowly() {
        for status in [None, Some(429), Some(500), Some(529)] {
            assert_eq!(delays(status, None), [500, 1000, 2000, 4000]);
        }
        assert_eq!(delays(Some(429), Some(7)), [7000; 4]);
    }

    #[test]
    fn what_will_not_pass_is_not_retried() {
        for status in [307, 400, 401, 403, 404, 501] {
            assert!(delays(Some(status), Some(1)).is_empty());
        }
        assert!(delays(Some(429), Some(3600)).is_empty());
    }
}
