//! The job block.

use super::{Validator, items, known};
use crate::parse::job::Node;

impl Validator<'_> {
    pub(super) fn job(&mut self, job: &Node) {
        let has_space = known(job, "ID").is_some_and(|id| id.contains(' '));
        self.refuse_if(
            has_space,
            job.nearest("ID"),
            "a job's ID cannot hold a space",
            "replace the spaces with dashes",
        );
        self.refuse_if(
            known(job, "ID") == Some(""),
            job,
            "the job has no name",
            "give the job a name",
        );
        self.one_of(job, "Type", "type", &["service", "batch", "system", "sysbatch"]);
        // From 1.5 the upper limit is a setting of the servers, which has a limit too.
        let highest = if self.release >= (1, 5, 0) { 32766.0 } else { 100.0 };
        self.within(job, "Priority", "priority", 0.0, highest);
        self.not_longer(job.nearest("UI"), "Description", "description", 1000);
        self.needs(job, "a job", "TaskGroups", "group");
        if job.get("Multiregion").is_none() {
            self.needs(job, "before Nomad 1.5, a job", "Datacenters", "datacenters");
        }
        let datacenters = items(job, "Datacenters");
        let has_empty_name = datacenters.iter().any(|name| name.as_text() == Some(""));
        self.refuse_if(
            has_empty_name,
            job.nearest("Datacenters"),
            "a datacenter's name is empty",
            "write the datacenter's name, or \"*\"",
        );
        self.placement(job);
        if let Some(periodic) = job.get("Periodic").filter(|periodic| periodic.flag("Enabled")) {
            self.not_in(&["service", "system"], job, "Periodic", "periodic");
            self.periodic(periodic);
        }
        if let Some(parameterized) = job.get("ParameterizedJob") {
            self.not_in(&["service", "system"], job, "ParameterizedJob", "parameterized");
            self.one_of(
                parameterized,
                "Payload",
                "payload",
                &["optional", "required", "forbidden"],
            );
            let keys = |field| items(parameterized, field);
            let is_required = |key: &Node| key.is_known() && keys("MetaRequired").contains(key);
            self.refuse_if(
                keys("MetaOptional").iter().any(is_required),
                parameterized.nearest("MetaOptional"),
                "a key is in both meta_required and meta_optional",
                "remove the key from one of the two lists",
            );
        }
        self.distinct(job.blocks("TaskGroups"), "Name", "the group name");
        job.blocks("TaskGroups").for_each(|group| self.group(group));
    }
}
