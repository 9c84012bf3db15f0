// Tells `pipe` each test's result under Node's runner, Jest, Vitest and Mocha. Node loads it through NODE_OPTIONS.
//
// It prints nothing and changes no option. The first runner in a process writes a log that `log.rs` reads, and takes
// this file out of the environment, so that its workers, and runners which its tests start, do not count.
'use strict';
const { EventEmitter } = require('events');
const Module = require('module');
const path = require('path');
// Taken now, since tests replace such functions with mocks.
const { openSync, readdirSync, realpathSync, unlinkSync, writeSync } = require('fs');
const { stringify } = JSON;

const VARIABLE = '_PIPE_TEST_RESULTS';
const script = process.argv[1] || '';
const logPath = path.join(__dirname, `${Date.now()}000000-${process.pid}.jsonl`);
let log;
let stopWatchingLoads = () => {};

// Opens the log, unless a runner has. `atExit` says whether the run reached its end.
function claim(atExit) {
  if (!process.env[VARIABLE] || log !== undefined) return false;
  delete process.env[VARIABLE];
  stopWatchingLoads();
  const others = (process.env.NODE_OPTIONS || '').replace(`--require "${__filename}"`, '').trim();
  if (others) process.env.NODE_OPTIONS = others;
  else delete process.env.NODE_OPTIONS;
  try {
    log = openSync(logPath, 'a');
  } catch {
    return false;
  }
  process.on('exit', (code) => {
    try {
      write({ is_complete: atExit(code) });
    } catch {
      // An error here would change the exit code.
    }
  });
  return true;
}

function write(record) {
  try {
    writeSync(log, `${stringify(record)}\n`);
  } catch {
    // The log then lacks its end, which says enough.
  }
}

const wellFormed = (text) => Buffer.from(text).toString();
const nameOf = (file, titles) => [file, titles.join(' > ')].filter(Boolean).join('::');
const describe = (error) => String((error && error.message) || error || '').split(/\n\s+at /)[0].slice(0, 1000);

function report(file, titles, outcome, error, more) {
  write({ name: wellFormed(nameOf(file, titles)), outcome, message: wellFormed(describe(error)), ...more });
}

function reportSynthetic(file, titles, what, outcome, error) {
  report(`${nameOf(file, titles)} (${what})`.trimStart(), [], outcome, error, { is_synthetic: true });
}

// Calls `before` ahead of a method, with the same `this` and arguments.
function precede(owner, method, before) {
  const own = owner[method];
  const both = function (...args) {
    before.apply(this, args);
    return own.apply(this, args);
  };
  owner[method] = both;
  return () => owner[method] === both && (owner[method] = own);
}

// Node's runner. Under `node --test`, each file has a process that reports for itself.
const node = { titles: [], stream: undefined, isComplete: false, hasFailure: false, count: 0 };

function onNodeEvent(type, test) {
  if (type === 'test:start') node.titles.splice(test.nesting, Infinity, test.name);
  if (type === 'test:plan' && test.nesting === 0) node.isComplete = true;
  if (type !== 'test:pass' && type !== 'test:fail') return;
  const { error, type: kind } = test.details || {};
  const [file, cause] = [script || test.file, error && (error.cause || error)];
  const titles = [...node.titles.slice(0, test.nesting), test.name];
  const outcome = test.skip || test.todo ? 'skipped' : type === 'test:pass' ? 'passed' : 'failed';
  node.count += 1;
  node.hasFailure = node.hasFailure || outcome === 'failed';
  if (test.nesting === 0 && test.file && path.resolve(test.name) === test.file) {
    reportSynthetic(test.file, [], 'file', outcome, cause);
  } else if (kind !== 'suite') {
    report(file, titles, outcome, cause);
  } else if (outcome === 'failed' && !['subtestsFailed', 'cancelledByParent'].includes(error.failureType)) {
    reportSynthetic(file, titles, 'hook', outcome, cause);
  }
}

function claimForNode() {
  let [crash, ranDry] = [];
  const isClaimed = claim((code) => {
    // A file with no tests may end its own process, but the code that it tests may not.
    const callers = String(new Error().stack).split('\n').filter((line) => !line.includes(__filename));
    const endedItself = (callers.find((line) => /[( ](\/|file:)/.test(line)) || '').includes(script);
    const isComplete = node.stream ? node.isComplete : Boolean(ranDry || code || endedItself);
    if (code ? !node.hasFailure : isComplete && !node.count) {
      reportSynthetic(script, [], 'file', code ? 'failed' : 'passed', crash || `the process exited with code ${code}`);
    }
    return isComplete;
  });
  if (isClaimed) {
    process.on('uncaughtExceptionMonitor', (error) => (crash = error)).on('beforeExit', () => (ranDry = true));
  }
  return isClaimed;
}

// Mocha.
const mocha = { isWatched: false, isClaimed: false, isComplete: false };
const claimForMocha = () => (mocha.isClaimed = mocha.isClaimed || claim(() => mocha.isComplete));

function watchMochaLoad(Mocha) {
  const load = Mocha.prototype.loadFilesAsync;
  mocha.isWatched = true;
  Mocha.prototype.loadFilesAsync = function (...args) {
    Mocha.prototype.loadFilesAsync = load;
    const isClaimed = claimForMocha();
    const loaded = load.apply(this, args);
    if (isClaimed) loaded.catch((error) => reportSynthetic('', [], 'loading', 'failed', error));
    return loaded;
  };
}

function watchMochaRun(runner) {
  const ids = new Map();
  const record = (outcome) => (test, error) => {
    const titles = test.titlePath ? test.titlePath() : [test.title];
    if (test.type === 'test' || outcome !== 'failed') {
      ids.set(test, ids.get(test) || ids.size + 1);
      report(test.file, titles, outcome, error, { id: String(ids.get(test)) });
    } else {
      const [suites, hook] = [titles.slice(0, -1), /^"(.*?)" hook/.exec(test.title)];
      reportSynthetic(suites.length ? test.file : '', suites, hook ? hook[1] : 'outside a test', outcome, error);
    }
  };
  runner.on('pass', record('passed')).on('fail', record('failed')).on('pending', record('skipped'));
  // Ahead of the listener that may end the process.
  runner.prependListener('end', () => (mocha.isComplete = !(runner.failures && runner.suite.bail())));
}

// Jest, whose main process adds up its files' results in one function.
const jest = { isClaimed: false, added: new Map() };

function watchJest(helpers) {
  const isComplete = () => jest.added.size > 0 && [...jest.added].every(([all, n]) => n >= all.numTotalTestSuites);
  const watched = { ...helpers };
  Object.defineProperty(watched, '__esModule', { value: true });
  watched.makeEmptyAggregatedTestResult = () => {
    const all = helpers.makeEmptyAggregatedTestResult();
    jest.isClaimed = jest.isClaimed || claim(isComplete);
    if (jest.isClaimed) jest.added.set(all, 0);
    return all;
  };
  precede(watched, 'addResult', (all, { testFilePath, testExecError, testResults }) => {
    if (!jest.added.has(all)) return;
    jest.added.set(all, jest.added.get(all) + 1);
    for (const { ancestorTitles, title, status, failing, failureMessages } of testResults) {
      const outcome = status === 'failed' ? status : status === 'passed' && !failing ? status : 'skipped';
      report(testFilePath, [...ancestorTitles, title], outcome, (failureMessages || [])[0]);
    }
    if (testExecError) reportSynthetic(testFilePath, [], 'file', 'failed', testExecError.message || testExecError.stack);
  });
  return watched;
}

// Vitest has no way to add a reporter to the configured ones, so its state is read when it exits.
function watchVitest(dist) {
  let vitest;
  const reportTask = (file, titles, task) => {
    const { state, errors: [error] = [] } = task.result || {};
    if (task.tasks) {
      const what = titles.length ? 'hook' : 'file';
      if (state === 'fail' && error) reportSynthetic(file, titles, what, 'failed', error);
      const areDone = task.tasks.map((inner) => reportTask(file, [...titles, inner.name], inner));
      return state === 'fail' && error ? true : areDone.every(Boolean) && state !== 'run' && state !== 'queued';
    }
    const outcome = state === 'fail' ? 'failed' : state === 'pass' && !task.fails ? 'passed' : 'skipped';
    report(file, titles, outcome, error);
    return ['pass', 'fail', 'skip', 'todo'].includes(state || task.mode);
  };
  const reportAll = () => {
    if (!vitest) return unlinkSync(logPath);
    const areDone = vitest.state.getFiles().map((file) => reportTask(file.filepath, [], file));
    const [unhandled] = vitest.state.getUnhandledErrors();
    if (unhandled) reportSynthetic('', [], 'outside a test', 'failed', unhandled);
    return areDone.every(Boolean) && !(vitest.config.bail && process.exitCode);
  };
  const load = (...names) => import(require('url').pathToFileURL(path.join(dist, ...names)));
  const watch = async (chunk) => {
    const prototypes = Object.values(chunk).map((value) => (typeof value === 'function' && value.prototype) || {});
    const own = prototypes.find((prototype) => 'runFiles' in prototype && 'report' in prototype);
    // Older versions export no such class, but hand its instance to the sequencer.
    precede(own || (await load('node.js')).BaseSequencer.prototype, own ? 'runFiles' : 'sort', function () {
      vitest = vitest || (own ? this : this.ctx);
    });
  };
  for (const folder of readdirSync(dist).filter((name) => name === 'chunks' || name === 'vendor')) {
    const chunk = readdirSync(path.join(dist, folder)).find((name) => name.startsWith('cli-api.'));
    if (chunk && claim(reportAll)) load(folder, chunk).then(watch).catch(() => {});
  }
}

function watchAll() {
  let isNodes = Boolean(process.env.NODE_TEST_CONTEXT) && claimForNode();
  let isFound = false;
  const watchEvents = function (type) {
    // It stays in place where something else has wrapped it since.
    if (isFound || !this) return;
    if (type === 'start' && this.suite && this.suite.root && 'failures' in this && claimForMocha()) {
      watchMochaRun(this);
    } else if (typeof type === 'string' && type.startsWith('test:') && this.constructor.name === 'TestsStream') {
      isNodes = isNodes || claimForNode();
      node.stream = this;
      const events = isNodes ? ['test:start', 'test:pass', 'test:fail', 'test:plan'] : [];
      events.forEach((event) => this.on(event, (test) => onNodeEvent(event, test)));
    } else {
      return;
    }
    isFound = true;
    stopWatchingEvents();
  };
  const stopWatchingEvents = precede(EventEmitter.prototype, 'emit', watchEvents);
  if (isNodes) return;

  const load = Module._load;
  const loadAndWatch = function (request, ...rest) {
    const loaded = load.call(this, request, ...rest);
    if (request === '@jest/test-result' && loaded.addResult && log === undefined) return watchJest(loaded);
    const isMocha = /mocha(\.c?js)?$/.test(request) && typeof loaded === 'function' && loaded.prototype;
    if (isMocha && loaded.prototype.loadFilesAsync && !mocha.isWatched) watchMochaLoad(loaded);
    return loaded;
  };
  Module._load = loadAndWatch;
  stopWatchingLoads = () => Module._load === loadAndWatch && (Module._load = load);

  const vitest = /vitest/.test(script) && /^(.*\/vitest)\/(vitest\.mjs|dist\/cli\.js)$/.exec(realpathSync(script));
  if (vitest) watchVitest(path.join(vitest[1], 'dist'));
}

const options = process.execArgv.join(' ');
const startsTestFiles = process.execArgv.includes('--test') && !/test-isolation[= ]none/.test(options);
if (process.env[VARIABLE] && !startsTestFiles && require('worker_threads').isMainThread) {
  try {
    watchAll();
  } catch {
    // No results, but the command runs as it would have.
  }
}
