//! A service's checks.

use std::sync::LazyLock;

use regex::Regex;

use super::{Validator, inner, is_off, known, may_be_absent};
use crate::model::job_file::defaults::SECOND;
use crate::parse::job::Node;
use crate::text::secret::pattern;

const THRESHOLDS: [(&str, &str); 3] = [
    ("SuccessBeforePassing", "success_before_passing"),
    ("FailuresBeforeCritical", "failures_before_critical"),
    ("FailuresBeforeWarning", "failures_before_warning"),
];
const METHODS: [&str; 9] =
    ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "CONNECT", "OPTIONS", "TRACE"];

impl Validator<'_> {
    pub(super) fn check(&mut self, check: &Node, service: &Node) {
        static SCHEME: LazyLock<Regex> = LazyLock::new(|| pattern("^[a-zA-Z][a-zA-Z0-9+.-]*:"));
        self.needs(check, "a check", "Type", "type");
        let kind = check.text("Type").to_lowercase();
        let kinds: &[&str] = match service.text("Provider") {
            "nomad" => &["http", "tcp"],
            _ => &["http", "tcp", "grpc", "script"],
        };
        if !kinds.contains(&kind.as_str()) {
            return self.one_of(check, "Type", "this provider's check type", kinds);
        }
        match kind.as_str() {
            "http" => self.needs(check, "an HTTP check", "Path", "path"),
            "script" => self.needs(check, "a script check", "Command", "command"),
            _ => {}
        }
        if uses_port(check) && service.get("PortLabel").is_none() {
            self.needs(check, "a check of a service without a port", "PortLabel", "port");
        }
        let url = kind == "http" && SCHEME.is_match(check.text("Path"));
        self.refuse_if(
            url,
            check.nearest("Path"),
            "a check's path cannot be a whole URL",
            "write only the part of the URL that follows the host and port",
        );
        for (field, key) in [("Interval", "interval"), ("Timeout", "timeout")] {
            self.needs(check, "a check", field, key);
            if check.number(field).is_some_and(|duration| duration < SECOND) {
                self.refuse(
                    check.nearest(field),
                    format!("{key} is less than 1s"),
                    format!("set {key} to 1s or more, with a unit, such as \"10s\""),
                );
            }
        }
        self.one_of(check, "InitialStatus", "initial_status", &["passing", "warning", "critical"]);
        self.one_of(
            check,
            "OnUpdate",
            "on_update",
            &["require_healthy", "ignore_warnings", "ignore"],
        );
        let sidecar = service.at("Connect/SidecarService");
        let is_tcp_with_sidecar = check.text("Type") == "tcp"
            && sidecar.is_some_and(|sidecar| sidecar.as_map().is_some());
        self.refuse_if(
            is_tcp_with_sidecar,
            check.nearest("Type"),
            "a service with a sidecar cannot have a TCP check",
            "use an HTTP or gRPC check with expose = true, or a script check",
        );
        let has_no_sidecar =
            check.flag("Expose") && sidecar.is_none() && !may_be_absent(service, "Connect");
        self.refuse_if(
            has_no_sidecar,
            check.nearest("Expose"),
            "expose needs a sidecar",
            "remove expose, or add a sidecar_service block",
        );
        if let Some(restart) = inner(check, "CheckRestart") {
            self.check_restart(restart, check);
        }
        match known(service, "Provider") {
            Some("nomad") => self.nomad_check(check),
            Some(_) => self.consul_check(check, &kind),
            None => {}
        }
    }

    fn check_restart(&mut self, restart: &Node, check: &Node) {
        self.not_negative(restart, "Limit", "limit");
        self.not_negative(restart, "Grace", "grace");
        let on_update = check.text("OnUpdate");
        self.refuse_if(
            on_update == "ignore"
                || on_update == "ignore_warnings" && is_off(restart, "IgnoreWarnings"),
            check.nearest("OnUpdate"),
            "on_update ignores a status for which check_restart restarts the task",
            "remove on_update or check_restart. Or use ignore_warnings in both",
        );
    }

    fn consul_check(&mut self, check: &Node, kind: &str) {
        self.not_longer(check, "Notes", "notes", 255);
        if !matches!(kind, "http" | "grpc") {
            self.forbids(check, "a TCP or script check", "Expose", "expose");
        }
        if !uses_port(check) {
            self.no_thresholds(check, "a check of this type");
        }
    }

    fn nomad_check(&mut self, check: &Node) {
        let what = "a check of the nomad provider";
        self.refuse_if(
            self.release < (1, 4, 0),
            check,
            "before Nomad 1.4, a service of the nomad provider cannot have a check",
            "remove the check, or use the consul provider",
        );
        self.no_thresholds(check, what);
        self.forbids(check, what, "TLSServerName", "tls_server_name");
        if self.has("nomad-check-skips-tls") {
            self.forbids(check, what, "TLSSkipVerify", "tls_skip_verify");
        }
        self.forbids(check.nearest("CheckRestart"), what, "IgnoreWarnings", "ignore_warnings");
        for (field, key, value) in [
            ("OnUpdate", "on_update", "ignore_warnings"),
            ("AddressMode", "address_mode", "driver"),
        ] {
            if check.text(field) == value {
                let message = format!("{what} cannot have {key} = \"{value}\"");
                self.refuse(check.nearest(field), message, format!("remove {key}"));
            }
        }
        let method = check.text("Method").to_uppercase();
        if check.text("Type") == "http" && !METHODS.contains(&method.as_str()) {
            self.one_of(check, "Method", "method", &METHODS);
        }
    }

    /// Nomad reads a negative threshold as 0.
    fn no_thresholds(&mut self, check: &Node, what: &str) {
        for (field, key) in THRESHOLDS {
            if check.number(field).is_some_and(|count| count > 0.0) {
                self.forbids(check, what, field, key);
            }
        }
    }
}

/// Nomad accepts a check's type in any letter case, but here it compares the type as written.
pub(super) fn uses_port(check: &Node) -> bool {
    matches!(check.text("Type"), "http" | "tcp" | "grpc")
}
