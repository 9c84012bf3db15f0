//! A policy made ready: its mounts, its proxy and its supervisors. It serves commands until one has written to its layer.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::layer::{LayerSpec, Scratch};
use super::links::{self, LinkedHome};
use super::mounts::MountPlan;
use super::network::{self, Host, Proxy};
use super::rules::{Access, Rules};
use super::{
    Confinement, Defaults, Keep, Mechanism, Namespaces, Network, Policy, Refusal, Refusals, disk, enforcement,
};
use crate::lock;
use crate::process::running::Supervisor;
use crate::secrets::Environment;

/// Mounts show the user's files as they were when made, so a new layer gets no older instance.
const FRESH: Duration = Duration::from_secs(20);
const MOST_IDLE: usize = 32;
/// Their listeners travel in one message.
const MOST_FORWARDED: usize = 200;
const TEMPORARY: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
/// The workspace's folder for temporary files, by a name that leaves room for the path of a socket.
const SHORT_TMP: &str = "/tmp/.pipe";

static IDLE: Mutex<Vec<Arc<Instance>>> = Mutex::new(Vec::new());
/// Overlays need a disk that can be their upper layer, which NFS and a container's own overlay are not.
static HAS_OVERLAYS: AtomicBool = AtomicBool::new(true);

pub struct Instance {
    /// Less its layer.
    policy: Policy,
    layer: Option<LayerSpec>,
    /// A folder that was made anew under the same name needs a new rule.
    inodes: Vec<Option<u64>>,
    made: Instant,
    confinement: Confinement,
    /// Where `Defaults::private` lies, where it has no overlay.
    linked_home: Option<PathBuf>,
    short_tmp: Option<PathBuf>,
    proxy: Option<Proxy>,
    refused: Refusals,
    // Dropped in this order, so that the mounts are gone before their folders.
    pub(crate) idle: Mutex<Vec<Supervisor>>,
    namespaces: Vec<OwnedFd>,
    pub(super) scratch: Option<Scratch>,
}

impl Instance {
    pub fn of(policy: &Policy) -> io::Result<Arc<Self>> {
        let named = policy.writable.iter().chain(&policy.readable).chain(&policy.closed);
        let inodes: Vec<_> = named.map(|path| path.metadata().ok().map(|file| file.ino())).collect();
        let serves = |known: &Arc<Self>| known.serves(policy) && known.inodes == inodes;
        let take = || {
            let idle = lock(&IDLE).extract_if(.., |known| serves(known)).next();
            idle.filter(|known| known.can_serve_again()).map_or_else(|| Self::new(policy, &inodes).map(Arc::new), Ok)
        };
        let Some(layer) = &policy.layer else { return take() };
        let mut own = lock(&layer.instances);
        if let Some(known) = own.iter().find(|known| serves(known)) {
            return Ok(known.clone());
        }
        if own.is_empty() {
            layer.begin()?;
        }
        let (instance, LayerSpec { folder, kept, .. }) = (take()?, &layer.spec);
        if instance.linked_home.is_some() && own.is_empty() {
            let top = kept.iter().find(|kept| kept.is_dir()).or(kept.last()).ok_or(io::ErrorKind::InvalidInput)?;
            let (tmp, rules) = (instance.short_tmp.clone().filter(|tmp| tmp != SHORT_TMP), &instance.confinement.rules);
            *lock(&layer.home) = Some(LinkedHome::create(folder, tmp, top, rules, &policy.defaults)?);
        }
        own.push(instance.clone());
        Ok(instance)
    }

    fn serves(&self, policy: &Policy) -> bool {
        fn key(it: &Policy) -> impl PartialEq + use<'_> {
            (&it.readable, &it.writable, &it.closed, &it.hosts, it.open_network, &it.defaults)
        }
        self.layer.as_ref() == policy.layer.as_ref().map(|layer| &layer.spec) && key(&self.policy) == key(policy)
    }

    fn can_serve_again(&self) -> bool {
        self.made.elapsed() < FRESH && !self.scratch.as_ref().is_some_and(Scratch::is_written)
    }

    /// Offers it to a later layer.
    pub(super) fn release(self: Arc<Self>) {
        if Arc::strong_count(&self) == 1 && self.can_serve_again() {
            let mut idle = lock(&IDLE);
            idle.push(self);
            let stale = idle.iter().take_while(|known| known.made.elapsed() > FRESH).count();
            let excess = stale.max(idle.len().saturating_sub(MOST_IDLE));
            let ended: Vec<_> = idle.drain(..excess).collect();
            drop((idle, ended));
        }
    }

    /// Ends the idle instances of the workspace whose layers are in `folder`.
    pub(super) fn forget(folder: &Path) {
        let is_there = |known: &mut Arc<Self>| known.layer.as_ref().is_some_and(|layer| layer.folder == folder);
        let ended: Vec<_> = lock(&IDLE).extract_if(.., is_there).collect();
        drop(ended);
    }

    fn new(policy: &Policy, inodes: &[Option<u64>]) -> io::Result<Self> {
        let mechanism = enforcement().map_err(io::Error::other)?.mechanism;
        let layer = policy.layer.as_ref().map(|layer| &layer.spec);
        let mounted = layer.filter(|_| mechanism == Mechanism::Namespaces);
        let overlays = mounted.is_some() && HAS_OVERLAYS.load(Relaxed);
        let (mut rules, hosts) = (Rules::of(policy), policy.all_hosts());
        let linked_home = layer.filter(|_| !overlays).map(|layer| LinkedHome::folder(&layer.folder));
        if let Some(home) = &linked_home {
            fs::create_dir_all(home)?;
            rules.open_to_writing(home.canonicalize()?);
        }
        let (mut private, mut short_tmp, mut scratch, mut namespaces) = (Vec::new(), None, None, Namespaces::None);
        let forwarded: Vec<SocketAddr> = hosts.iter().flat_map(Host::on_loopback).take(MOST_FORWARDED).collect();
        if let Some(layer) = mounted {
            private.extend(TEMPORARY.iter().filter_map(|folder| Path::new(folder).canonicalize().ok()));
            private.extend(policy.defaults.private.iter().filter(|_| overlays).cloned());
            private.retain(|folder| rules.at(folder) != Access::Write);
            let made = Scratch::new(&layer.folder)?;
            let mut plan = MountPlan::new(&rules, &policy.defaults, &private, &made.folder, &layer.kept, overlays)?;
            if private.iter().any(|folder| folder == "/tmp") {
                plan.alias(&layer.tmp, short_tmp.insert(PathBuf::from(SHORT_TMP)))?;
            }
            let MountPlan { mounts, planted, folders, .. } = plan;
            namespaces = Namespaces::Make { mounts, forwarded: forwarded.clone() };
            scratch = Some((made, planted, folders));
        } else if let Some(layer) = layer {
            rules.open_to_writing(short_tmp.insert(links::short_tmp(&layer.folder)?).clone());
        }
        let mut listeners = Vec::new();
        let network = match mounted {
            _ if policy.open_network => Network::Open,
            Some(_) => Network::Own,
            None => {
                listeners.push(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
                Network::Shared(forwarded.iter().copied().chain([listeners[0].local_addr()?]).collect())
            }
        };
        let mut confinement = Confinement { rules, private, namespaces, network };
        let (supervisor, confined, mut files) = Supervisor::confined(&confinement, &[])?;
        if confined.lacks_overlays && overlays {
            HAS_OVERLAYS.store(false, Relaxed);
            return Self::new(policy, inodes);
        }
        if mounted.is_some() {
            confinement.namespaces = Namespaces::Join;
        }
        listeners.extend(files.drain(..confined.listeners.min(files.len())).map(TcpListener::from));
        let (refused, own) = (Refusals::default(), listeners.pop());
        let start = |own| Proxy::start(own, listeners, hosts, &policy.defaults.upstream, refused.clone());
        Ok(Self {
            policy: Policy { layer: None, ..policy.clone() },
            layer: layer.cloned(),
            inodes: inodes.to_owned(),
            made: Instant::now(),
            confinement,
            linked_home,
            short_tmp,
            proxy: own.map(start).transpose()?,
            refused,
            idle: Mutex::new(vec![supervisor]),
            namespaces: files,
            scratch: scratch.map(|(scratch, planted, folders)| scratch.watching(planted, folders)),
        })
    }

    pub(super) fn defaults(&self) -> &Defaults {
        &self.policy.defaults
    }

    /// Starts one more supervisor in it.
    pub(crate) fn launch(&self) -> io::Result<Supervisor> {
        let namespaces: Vec<_> = self.namespaces.iter().map(AsFd::as_fd).collect();
        Ok(Supervisor::confined(&self.confinement, &namespaces)?.0)
    }

    /// The variables that lead a command to its private folders and its proxy.
    pub fn variables(&self, env: &Environment) -> Environment {
        let path_in = |name: &str| env.get(OsStr::new(name)).map(Path::new);
        let (defaults, mut set) = (self.defaults(), Environment::new());
        if let (Some(layer), Some(short)) = (&self.layer, &self.short_tmp)
            && let Some(inner) = path_in("TMPDIR").and_then(|tmp| tmp.strip_prefix(&layer.tmp).ok())
        {
            let inner = inner.components().filter(|_| short == SHORT_TMP);
            set.insert("TMPDIR".into(), PathBuf::from_iter(short.components().chain(inner)).into());
        }
        if let Some(home) = &self.linked_home {
            for name in &defaults.variables {
                let path = path_in(name).map(|path| path.canonicalize().unwrap_or_else(|_| path.to_owned()));
                if let Some(path) = path.filter(|path| self.confinement.rules.at(path) != Access::Write)
                    && let Some(root) = defaults.private.iter().find(|root| path.starts_with(root))
                {
                    set.insert(name.into(), disk::place_in(home, root, &path).into());
                }
            }
        }
        network::point_tools(&mut set, env, self.proxy.as_ref().map(|proxy| proxy.port), self.scratch.is_some());
        set
    }

    /// Call it when a command of `policy` has ended. Gives what the supervisor `refused`, and what the proxy did.
    pub fn finish(self: Arc<Self>, policy: &Policy, mut refused: Vec<Refusal>) -> io::Result<Vec<Refusal>> {
        // On its own loopback, a port that nothing answers on is a refusal only if the machine has a service there.
        #[cfg(target_os = "linux")]
        refused.retain(|refusal| self.confinement.network != Network::Own || super::linux::is_of_a_service(refusal));
        refused.extend(self.refused.take());
        refused.iter().for_each(|refusal| policy.refusals.add(refusal.clone()));
        match &policy.layer {
            None => self.release(),
            Some(layer) if matches!(layer.spec.keep, Keep::Home | Keep::HomeAfresh) => layer.save()?,
            Some(_) => {}
        }
        Ok(refused)
    }
}
