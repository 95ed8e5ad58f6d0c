//! `doctor --wait` against a cluster that stays as it was recorded.

use crate::recording::Recording;
use crate::run::nclu;

#[test]
fn a_fault_that_waiting_cannot_fix_ends_the_wait() {
    let server = Recording::read("tests/fixtures/connect-proxy-start-5.json".as_ref()).serve();
    nclu(&["doctor", "--wait=1m"]).against(&server).run().assert_exit(1, "consul binary");
    let readings = server.requests().into_iter().filter(|it| it.target.starts_with("/v1/nodes?"));
    assert!(readings.count() <= 8, "four rounds read the cluster twice each");
}
