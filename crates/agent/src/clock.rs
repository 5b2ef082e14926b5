//! The time of day, made safe for timers, and the time that leases go by.

use std::time::{Duration, Instant, SystemTime};

use allot_core::Time;
use rustix::time::{ClockId, clock_gettime};

/// Follows the system's clock forwards. When that is set back, this one runs on as it was.
#[derive(Default)]
pub struct Clock {
    anchor: Option<(Time, Instant)>,
    jumped: Duration,
}

impl Clock {
    pub fn now(&mut self) -> Time {
        let system = Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let steady = self.anchor.map(|(time, at)| time + at.elapsed());
        if Some(system) > steady {
            self.anchor = Some((system, Instant::now()));
            self.jumped += steady.map_or(Duration::ZERO, |steady| system.since(steady));
        }
        system.max(steady.unwrap_or(system))
    }

    /// How far it has been set forwards since this was last asked, if that is more than rounding.
    pub fn take_jump(&mut self) -> Option<Duration> {
        (self.jumped > Duration::from_millis(100)).then(|| std::mem::take(&mut self.jumped))
    }
}

/// The same for all processes of a machine, and it runs on while that is suspended.
pub(crate) fn since_boot() -> Duration {
    clock_gettime(ClockId::Boottime).try_into().unwrap_or_default()
}
