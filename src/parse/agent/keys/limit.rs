//! What an agent requires of a value that has the right type.

use super::Number;

/// A limit applies to each element of a list and to each value of a map.
#[derive(Clone, Debug, Default)]
pub struct Limit {
    /// A number or a duration, as are `above` and `max`.
    pub min: Option<String>,
    pub above: Option<String>,
    pub max: Option<String>,
    /// `words=A,B`: the only values that are allowed.
    pub words: Vec<String>,
    pub form: Option<Form>,
    /// An empty string is an error. For other keys, it means unset.
    pub filled: bool,
    /// Zero means the default, even if zero is out of range.
    pub zero: bool,
    /// `role=server` or `role=client`: no other agent looks at the value.
    pub role: Option<String>,
    /// The first release that checks the value.
    pub checked: Option<Number>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Cidr,
    Cidr4,
    Cidr6,
    Duration,
    Ip,
    Ipv4,
    Ipv6,
    /// IP addresses, separated by spaces.
    Ips,
    /// IP addresses and Unix sockets, separated by spaces.
    Listeners,
    /// An absolute path.
    Path,
    Port,
    /// Ports and ranges of ports, separated by commas.
    Ports,
    /// A number of bytes with a unit.
    Size,
    Url,
    UrlPath,
}

impl Form {
    pub(super) fn named(name: &str) -> Self {
        match name {
            "cidr" => Self::Cidr,
            "cidr4" => Self::Cidr4,
            "cidr6" => Self::Cidr6,
            "duration" => Self::Duration,
            "ip" => Self::Ip,
            "ipv4" => Self::Ipv4,
            "ipv6" => Self::Ipv6,
            "ips" => Self::Ips,
            "listeners" => Self::Listeners,
            "path" => Self::Path,
            "port" => Self::Port,
            "ports" => Self::Ports,
            "size" => Self::Size,
            "url" => Self::Url,
            "urlpath" => Self::UrlPath,
            _ => unreachable!("{name} is not a form of a value"),
        }
    }
}
