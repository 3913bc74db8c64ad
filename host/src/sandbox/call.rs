//! One call to one fresh instance.

use std::sync::Arc;

use wasmtime::Store;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{
    Component, ComponentExportIndex, ComponentNamedList, Instance, InstancePre, Lift, Linker, Lower,
};

use super::guest::Guest;
use super::guest::bindings::{Failure, Form, Place, Problem};
use super::runtime::Loaded;
use super::schedule::{Meter, SLICE_TICKS};
use super::{Shared, Trouble};
use crate::admission::{Applicant, Flow, Needs, Permit};
use crate::model::step::Outcome;
use crate::{FailureCode, Json, Result, StepError};

const STEP: &str = "wasmstep:step/step@0.1.0";
const META: &str = "wasmstep:step/meta@0.1.0";
const COMPILER: &str = "wasmstep:script/compiler@0.1.0";

/// A component whose imports are resolved and whose exports are checked.
pub(super) struct Linked {
    pre: InstancePre<Guest>,
    execute: ComponentExportIndex,
    describe: Option<ComponentExportIndex>,
    prepare: Option<ComponentExportIndex>,
}

impl Linked {
    pub(super) fn new(linker: &Linker<Guest>, component: &Component) -> Result<Self, String> {
        let pre = linker.instantiate_pre(component).map_err(|error| {
            format!("it imports what no step is given; a step may import `wasmstep:step/ctx` and WASI 0.2: {error:#}")
        })?;
        let execute = export::<(&str,), (Result<String, Failure>,)>(&pre, STEP, "execute")?
            .ok_or(format!("it does not export `{STEP}`; build it for the world `plugin` in step.wit"))?;
        let describe = export::<(), (String,)>(&pre, META, "describe")?;
        let prepare = export::<(Form, &str, &Place), (Result<Vec<u8>, Problem>,)>(&pre, COMPILER, "prepare")?;
        Ok(Self { pre, execute, describe, prepare })
    }

    pub(super) fn component(&self) -> &Component {
        self.pre.component()
    }

    pub(super) fn describes_itself(&self) -> bool {
        self.describe.is_some()
    }
}

/// A function of an exported interface, if the component has that interface.
fn export<Params: ComponentNamedList + Lower, Results: ComponentNamedList + Lift>(
    pre: &InstancePre<Guest>,
    interface: &str,
    name: &str,
) -> Result<Option<ComponentExportIndex>, String> {
    let Some(parent) = pre.component().get_export_index(None, interface) else { return Ok(None) };
    let Some((ComponentItem::ComponentFunc(function), index)) = pre.component().get_export(Some(&parent), name) else {
        return Err(format!("its `{interface}` has no function `{name}`; build it against step.wit"));
    };
    match function.typecheck::<Params, Results>(&pre.instance_type()) {
        Ok(()) => Ok(Some(index)),
        Err(error) => Err(format!("its `{name}` has the wrong type; build it against step.wit: {error:#}")),
    }
}

/// Something to ask of an instance.
pub(super) trait Call: Send + 'static {
    type Answer: Send + 'static;

    /// Whether it writes to far more memory than the component's usual calls do.
    fn dirties_memory(&self) -> bool {
        false
    }

    fn make(self, callee: Callee<'_>) -> impl Future<Output = wasmtime::Result<Self::Answer>> + Send;
}

pub(super) struct Callee<'a> {
    store: &'a mut Store<Guest>,
    instance: Instance,
    linked: &'a Linked,
}

impl Callee<'_> {
    async fn invoke<Params, Answer>(
        &mut self,
        export: Option<ComponentExportIndex>,
        params: Params,
    ) -> wasmtime::Result<Answer>
    where
        Params: ComponentNamedList + Lower + Send + Sync,
        Answer: Lift + Send + Sync + 'static,
    {
        let export = export.ok_or_else(|| wasmtime::format_err!("the component lacks the function asked for"))?;
        let function = self.instance.get_typed_func::<Params, (Answer,)>(&mut *self.store, export)?;
        Ok(function.call_async(&mut *self.store, params).await?.0)
    }
}

pub(super) struct Execute(pub(super) Json);

impl Call for Execute {
    type Answer = Outcome;

    async fn make(self, mut callee: Callee<'_>) -> wasmtime::Result<Outcome> {
        let returned = callee.invoke(Some(callee.linked.execute), (self.0.as_str(),)).await?;
        Ok(callee.store.data().returned(returned))
    }
}

struct Describe;

impl Call for Describe {
    type Answer = Result<Json, StepError>;

    async fn make(self, mut callee: Callee<'_>) -> wasmtime::Result<Self::Answer> {
        let text = callee.invoke(callee.linked.describe, ()).await?;
        Ok(callee.store.data().json(text, "description"))
    }
}

pub(super) struct Prepare {
    pub(super) form: Form,
    pub(super) text: String,
    pub(super) start: Place,
}

impl Call for Prepare {
    type Answer = Result<Vec<u8>, Problem>;

    fn dirties_memory(&self) -> bool {
        matches!(self.form, Form::Module)
    }

    async fn make(self, mut callee: Callee<'_>) -> wasmtime::Result<Self::Answer> {
        callee.invoke(callee.linked.prepare, (self.form, self.text.as_str(), &self.start)).await
    }
}

impl Shared {
    /// Gives the answer, or what stopped the guest short of one.
    pub(super) async fn call<C: Call>(
        &self,
        permit: Arc<Permit>,
        component: &Loaded,
        guest: Guest,
        call: C,
        meter: Option<Meter>,
    ) -> Result<Result<C::Answer, Outcome>> {
        let runtime = self.runtime()?;
        let (program, session) = (guest.program(), guest.session());
        let pace = program.as_ref().map_or(&component.pace, |program| &program.pace);
        let (linked, slot) = runtime.slot(component, session.is_some() || pace.blocks(), call.dirties_memory())?;
        let (held, limit) = (permit.clone(), guest.limits().time);
        let work = Box::pin(async move {
            // Declared first, so given up only once the store is gone.
            let room = (held, slot);
            let mut store = guest.into_store(linked.pre.engine(), room.0.clone());
            store.set_epoch_deadline(SLICE_TICKS);
            store.epoch_deadline_async_yield_and_update(SLICE_TICKS);
            let answer = async {
                let instance = linked.pre.instantiate_async(&mut store).await?;
                call.make(Callee { store: &mut store, instance, linked: &linked }).await
            };
            let halted = async {
                match &session {
                    Some(session) => session.halted().await,
                    None => std::future::pending().await,
                }
            };
            let answer = tokio::select! {
                biased;
                answer = answer => answer,
                outcome = halted => return Ok(Err(outcome)),
            };
            answer.map(Ok).or_else(|error| store.data_mut().stopped(error).map(Err))
        });
        let work = match meter {
            Some(meter) => meter.measure(work),
            None => work,
        };
        let answer = runtime.scheduler.run(work, &permit, limit, pace).await;
        answer.unwrap_or_else(|late| Ok(Err(Outcome::Failed(late))))
    }

    /// Makes a call while a step is being loaded. `doing` completes "it failed while …".
    pub(super) async fn ask<C: Call>(
        &self,
        component: &Loaded,
        guest: Guest,
        call: C,
        doing: &str,
        flow: &Flow,
    ) -> Result<C::Answer, Trouble> {
        let applicant = Applicant::new(&self.admission, flow.clone());
        let permit = applicant.admit(Needs { sandbox: true, ..Needs::default() }).await;
        let limits = guest.limits();
        self.call(permit, component, guest, call, None).await?.map_err(|stopped| {
            // A node's limits do not apply here, so the usual advice to raise them would mislead.
            let why = match stopped {
                Outcome::Failed(error) => match error.code {
                    FailureCode::Timeout => format!("it took more than {} s", limits.time / 1000),
                    FailureCode::OutOfMemory => format!("it took more than {} of memory", super::size(limits.memory)),
                    _ => error.message,
                },
                _ => "it tried to suspend".into(),
            };
            Trouble::Step(format!("it failed while {doing}: {why}"))
        })
    }

    pub(super) async fn describe(&self, component: &Loaded, guest: Guest, flow: &Flow) -> Result<Json, Trouble> {
        let description = self.ask(component, guest, Describe, "describing itself", flow).await?;
        description.map_err(|error| Trouble::Step(error.message))
    }
}
