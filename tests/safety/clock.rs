//! Ages are measured on the cluster's clock, not on this host's clock.

use jiff::{SignedDuration, Timestamp};

use crate::recording::Recording;
use crate::run::{in_parallel, nclu};
use crate::server::Server;

#[test]
fn a_run_takes_its_time_from_nomads_answers_and_keeps_this_hosts_time_apart() {
    in_parallel(["2001-02-03T04:05:06Z", "2101-02-03T04:05:06Z"], |date| {
        let (demo, date) = (Recording::demo(), date.parse::<Timestamp>().unwrap());
        let server = Server::start_at(date, move |request| demo.answer(request));
        let before = Timestamp::now();
        let saved = nclu(&["snapshot", "-"]).against(&server).run().json();
        let time = |pointer| saved.pointer(pointer).unwrap().as_str().unwrap().parse().unwrap();
        assert!((date..date + SignedDuration::from_hours(1)).contains(&time("/taken")));
        assert!((before..Timestamp::now()).contains(&time("/reads/host agents/known/read_at")));
    });
}
