//! Which session a chat carries on: `session_reset`, and the routes that the original left.

use std::num::NonZeroU32;
use std::time::{Duration, SystemTime};

use hermes_gateway::{Chat, GatewayBuilder};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Map, Value};

use crate::{Home, HomeError};

const MAX_ROUTES_BYTES: u64 = 64 << 20;

pub(super) fn reset_policy(
    home: &Home,
    builder: GatewayBuilder,
) -> Result<GatewayBuilder, HomeError> {
    let config = home.config();
    let mode = config.get::<String>("session_reset.mode")?.unwrap_or_default().to_lowercase();
    let (when_idle, daily) = match mode.as_str() {
        "" | "none" => return Ok(builder),
        "idle" => (true, false),
        "daily" => (false, true),
        "both" => (true, true),
        _ => return Err(config.invalid("session_reset.mode", "expected none, idle, daily or both")),
    };
    let minutes = config.get::<NonZeroU32>("session_reset.idle_minutes")?.map_or(1440, u32::from);
    let idle = Duration::from_secs(u64::from(minutes) * 60);
    let hour = config.get::<i32>("session_reset.at_hour")?.unwrap_or(4);
    if !(0..24).contains(&hour) {
        return Err(config.invalid("session_reset.at_hour", "expected an hour from 0 to 23"));
    }
    let zone =
        home.time_zone()?.and_then(|name| hermes_files::time_zone(&name)).unwrap_or(TimeZone::UTC);
    Ok(builder.reset_when(move |_, last| {
        let now = SystemTime::now();
        when_idle && now.duration_since(last).is_ok_and(|silence| silence > idle)
            || daily && day(last, &zone, hour) < day(now, &zone, hour)
    }))
}

/// The date, where days begin at `hour`.
fn day(time: SystemTime, zone: &TimeZone, hour: i32) -> Option<jiff::civil::Date> {
    let local = zone.to_datetime(Timestamp::try_from(time).ok()?);
    if i32::from(local.hour()) < hour { local.date().yesterday().ok() } else { Some(local.date()) }
}

/// The original mirrors its routes in `sessions/sessions.json`, which is only read here.
pub(super) fn earlier_sessions(home: &Home, mut builder: GatewayBuilder) -> GatewayBuilder {
    let file = home.dir().join("sessions/sessions.json");
    let routes =
        crate::dir::read(&file, MAX_ROUTES_BYTES).and_then(|text| match text.as_str().trim() {
            "" => Ok(Map::new()),
            text => serde_json::from_str::<Map<String, Value>>(text).map_err(HomeError::other),
        });
    let routes = routes.unwrap_or_else(|error| {
        home.warn(format!("{} is unreadable, so its chats start afresh: {error}", file.display()));
        Map::new()
    });
    for (key, entry) in &routes {
        if let ["agent", _, platform, "dm", chat, thread @ ..] =
            &key.split(':').collect::<Vec<_>>()[..]
            && let Some(session) = entry["session_id"].as_str()
        {
            let chat = thread.iter().copied().fold(Chat::new(*platform, *chat), Chat::with_thread);
            builder = builder.earlier_session(&chat, session);
        }
    }
    builder
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_turns_at_the_reset_hour_of_the_zone() {
        let tokyo = TimeZone::get("Asia/Tokyo").unwrap();
        let at = |time: &str| {
            day(time.parse::<Timestamp>().unwrap().try_into().unwrap(), &tokyo, 4).unwrap()
        };
        assert_eq!(at("2027-01-04T23:00:00+09:00"), at("2027-01-05T03:59:00+09:00"));
        assert!(at("2027-01-05T03:59:00+09:00") < at("2027-01-05T04:00:00+09:00"));
    }
}
