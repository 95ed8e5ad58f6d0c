//! Every function name that a template can use, up to consul-template 0.42 in Nomad 2.0.

use super::Function;
use crate::text::near::nearest;

const OF_GO: &str = "\
    and call eq ge gt html index js le len lt ne not or print printf println slice urlquery break \
    continue";

/// Without those that are a [`Function`].
const OF_CONSUL_TEMPLATE: &str = "\
    add base64Decode base64Encode base64URLDecode base64URLEncode byKey byMeta byPort byTag \
    contains containsAll containsAny containsNone containsNotAll divide env envOrDefault \
    executeTemplate explode explodeMap exportedServices file hmacSHA256Hex importedServices in \
    indent join loop maximum md5sum mergeMap mergeMapWithOverride minimum modulo multiply mustEnv \
    parseBool parseFloat parseInt parseJSON parseUint parseYAML partitions peerings plugin \
    regexMatch regexReplaceAll replaceAll scratch sha256Hex sockaddr spew_dump spew_printf \
    spew_sdump spew_sprintf split splitToMap subtract timestamp toJSON toJSONPretty toLower \
    toTOML toTitle toUnescapedJSON toUnescapedJSONPretty toUpper toYAML trim trimPrefix trimSpace \
    trimSuffix writeToFile";

/// Why a name is not a function. The Sprig functions are not listed, so any of them may exist.
pub fn unknown(name: &str) -> Option<String> {
    let listed = OF_GO.split(' ').chain(OF_CONSUL_TEMPLATE.split(' '));
    let known: Vec<_> = Function::all().map(Function::name).chain(listed).collect();
    if known.contains(&name) || name.starts_with("sprig_") {
        return None;
    }
    Some(match nearest(name, known) {
        Some(meant) => format!("function {name} does not exist. The closest name is {meant}"),
        // The name may be a value that lost its quotes, and so a secret.
        None => "a function does not exist. Sprig functions need the prefix sprig_".to_owned(),
    })
}

/// How many arguments a common function takes, counting a piped one. `None` if the number varies.
pub fn argument_count(name: &str) -> Option<usize> {
    match name {
        "key" | "keyExists" | "ls" | "safeLs" | "tree" | "safeTree" | "nomadVar"
        | "nomadVarExists" | "env" | "mustEnv" | "file" | "base64Decode" | "base64Encode"
        | "parseJSON" | "toJSON" | "toLower" | "toUpper" => Some(1),
        "keyOrDefault" | "envOrDefault" | "join" | "split" => Some(2),
        "replaceAll" | "regexReplaceAll" => Some(3),
        _ => None,
    }
}
