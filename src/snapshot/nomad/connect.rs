//! The `connect` block of a service.

use crate::snapshot::Answer;
use crate::syntax::secret;

kept! {
    pub struct Connect {
        pub native: bool,
        pub sidecar_service: Option<SidecarService>,
    }

    pub struct SidecarService {
        pub tags: Vec<String>,
    }

    pub struct SidecarLog {}
}

impl Connect {
    pub(super) fn scrub(&mut self) {
        if let Some(sidecar) = &mut self.sidecar_service {
            secret::mask_tags(&mut sidecar.tags);
        }
    }
}

impl Answer for SidecarLog {}
