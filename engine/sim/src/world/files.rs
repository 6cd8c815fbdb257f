//! The config files, as the user edits and breaks them.

use assize_core::input::{Observation, Stimulus};
use assize_projections::Json;
use assize_projections::config::{Config, Problem};

use super::World;
use crate::dice::Dice;
use crate::{Fault, generate};

pub struct ConfigFiles {
    /// Every valid version so far, oldest first.
    versions: Vec<Json<Config>>,
    /// The file that has been broken since the newest version, if any.
    broken: Option<String>,
}

impl ConfigFiles {
    pub fn new(config: Config) -> Self {
        Self { versions: vec![Json::new(config)], broken: None }
    }

    pub fn newest(&self) -> &Json<Config> {
        &self.versions[self.versions.len() - 1]
    }
}

impl World {
    pub(super) fn mend_config(&mut self) {
        self.files.broken = None;
        self.on_the_speaker(Self::read_config);
    }

    pub(super) fn read_config(&mut self) {
        self.receive(Stimulus::Observation(match self.files.broken.clone() {
            None => Observation::ConfigRead(self.files.newest().clone()),
            Some(file) => {
                let (message, hint) = ("unknown key".into(), "remove it".into());
                Observation::ConfigBroken(Json::new(vec![Problem { file, line: 1, message, hint }]))
            }
        }));
    }

    pub(super) fn edit_config(&mut self, dice: &mut Dice) {
        self.faults.count(Fault::ConfigEdit);
        let version = match dice.one_in(4) {
            true => dice.pick(&self.files.versions),
            false => Json::new(generate::edit(dice, self.files.newest())),
        };
        self.files.versions.push(version);
        self.mend_config();
    }

    pub(super) fn drop_target(&mut self) {
        let mut config = Config::clone(self.files.newest());
        config.targets.remove(generate::TARGETS[0]);
        config.fallback.clear();
        config.default_target = Some(generate::TARGETS[1].into());
        self.files.versions.push(Json::new(config));
        self.mend_config();
    }

    pub(super) fn break_config(&mut self, dice: &mut Dice) {
        self.faults.count(Fault::BrokenConfig);
        let file = dice.pick(&["config.yaml", "flows/second.yaml"]);
        self.files.broken = Some(format!(".agents/assize/{file}"));
        self.on_the_speaker(Self::read_config);
    }
}
