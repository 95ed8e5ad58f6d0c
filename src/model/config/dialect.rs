//! How Nomad and Consul differ in reading their configuration.

use crate::snapshot::Product;

pub struct Dialect {
    /// The flag that adds a configuration file.
    pub file_flag: &'static str,
    /// The character between the key and the value in a flag that adds to a map.
    pub map_flag_separator: char,
    /// Whether flags that hold lists come before the files. Other flags come after them.
    pub list_flags_first: bool,
    /// Whether the file's name, not its content, decides that the file is JSON.
    pub json_by_name: bool,
    /// Whether strings, numbers and booleans are converted to each other.
    pub loose_types: bool,
    /// Whether a later file always wins, even with a zero value, and always appends to a list.
    pub plain_merge: bool,
    /// Whether the running agent may report a value in a different letter case.
    pub folds_case: bool,
    /// Whether a reload drops a block that is no longer in the files.
    pub reload_removes: bool,
}

impl Dialect {
    pub fn of(product: Product) -> Self {
        match product {
            Product::Nomad => Self {
                file_flag: "-config",
                map_flag_separator: '=',
                list_flags_first: false,
                json_by_name: false,
                loose_types: true,
                plain_merge: false,
                folds_case: false,
                reload_removes: false,
            },
            _ => Self {
                file_flag: "-config-file",
                map_flag_separator: ':',
                list_flags_first: true,
                json_by_name: true,
                loose_types: false,
                plain_merge: true,
                folds_case: true,
                reload_removes: true,
            },
        }
    }
}
