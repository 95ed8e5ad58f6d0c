//! Checks that time grows about linearly, by repeating a piece of an input.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

const SMALL_BYTES: usize = 4 << 10;
const FACTOR: u32 = 16;
/// Linear growth gives `FACTOR`, and quadratic growth gives its square.
const MAX_GROWTH: u32 = 4 * FACTOR;
const TOO_SHORT_TO_JUDGE: Duration = Duration::from_millis(100);

/// Takes a fifth of the time. The first input is always checked, so a failure can be replayed.
pub fn check_now_and_then(check: fn(&[u8]), input: &[u8]) {
    static SPENT: Mutex<Duration> = Mutex::new(Duration::ZERO);
    let (mut spent, began) = (SPENT.lock().unwrap(), cpu_time());
    if input.is_empty() || *spent * 5 > began {
        return;
    }
    let time = |bytes| {
        let (stretched, began) = (stretch(input, bytes), cpu_time());
        check(&stretched);
        cpu_time() - began
    };
    // A first run may have to compile patterns, so a slow result must come twice.
    let is_slow = |extra| {
        let (small, large) =
            (time(SMALL_BYTES + extra), time(SMALL_BYTES * FACTOR as usize + extra));
        large > TOO_SHORT_TO_JUDGE && large > small * MAX_GROWTH
    };
    assert!(!(is_slow(0) && is_slow(64)), "the time grows faster than the input");
    *spent += cpu_time() - began;
}

/// The input, with one piece repeated until it has this size. The input's hash chooses the piece.
fn stretch(input: &[u8], bytes: usize) -> Vec<u8> {
    let mut hasher = DefaultHasher::new();
    input.hash(&mut hasher);
    let hash = hasher.finish();
    let (head, rest) = input.split_at(hash as u32 as usize % input.len());
    let (piece, tail) = rest.split_at(1 + (hash >> 32) as usize % rest.len().min(64));
    [head, &piece.repeat(bytes / piece.len()), tail].concat()
}

/// Other programs on the machine do not change this time.
fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}
