// The steps of tests/browser.rs. Usage, in the project's folder: node browser.cjs PIPE URL REPORT

const assert = require("node:assert/strict");
const { spawnSync } = require("node:child_process");
const http = require("node:http");
const { chromium } = require(process.env.PIPE_TEST_PLAYWRIGHT);

const [program, url, report] = process.argv.slice(2);
const { origin } = new URL(url);
const pipe = (code, ...words) => assert.equal(spawnSync(program, words).status, code, words.join(" "));
const button = (page, name) => page.getByRole("button", { name, exact: true });
const drawn = (page) => page.locator("main:not([data-signed-out])").waitFor();

async function isTurnedAwayWithoutTheToken(page) {
  assert.equal((await page.goto(`${origin}/runs`)).status(), 401);
  assert.doesNotMatch(await page.content(), /doomed|mend/);
  await page.getByRole("heading", { name: "Signed out" }).waitFor();
  await page.goto(url);
  await page.waitForURL(`${origin}/`);
  await page.goto(`${origin}/runs?token=a-wrong-one`);
  await drawn(page);
  assert.match(await page.title(), /^Runs · project/);
}

async function givesAnotherPortNothing(page) {
  const other = http.createServer((request, response) => response.end(JSON.stringify(request.headers)));
  await new Promise((listening) => other.listen(0, "127.0.0.1", listening));
  const tab = await page.context().newPage();
  await tab.goto(`${origin}/runs`);
  await drawn(tab);
  await tab.goto(`http://127.0.0.1:${other.address().port}/`);
  assert.doesNotMatch(await tab.content(), /cookie|authorization/);
  assert.equal(await tab.evaluate(() => localStorage.length), 0);
  await tab.close();
  other.close();
}

async function findsTheFailingGateByKeyboard(page) {
  await page.goto(`${origin}/runs`);
  await drawn(page);
  await page.keyboard.press("/");
  await page.keyboard.type("doomed\n");
  await page.waitForURL(/q=doomed/);
  await drawn(page);
  await page.keyboard.press("j");
  await page.keyboard.press("Enter");
  assert.match(await page.locator("#why").innerText(), /tests\s+G2, attempt 3\s+sum-is-wrong/);
  assert.equal(await page.locator("h1").innerText(), "doomed <img src=x onerror=alert(1)>");
  await page.getByText("Answer, attempt 2").click();
  await page.locator(".step[open]").getByText("The last attempt failed").first().click();
  assert.match(await page.locator(".step[open] .fold[open]").innerText(), /sum-is-wrong/);
}

async function seesANewRunWhileTyping(page) {
  await page.goto(`${origin}/runs`);
  await page.locator("tr", { hasText: "doomed" }).getByRole("checkbox").check();
  await page.getByRole("searchbox").fill("half a wor");
  pipe(1, "run", "a newcomer");
  await page.locator("tr", { hasText: "a newcomer" }).getByText("rejected").waitFor();
  await page.keyboard.type("d");
  assert.equal(await page.getByRole("searchbox").inputValue(), "half a word");
  assert.match(await page.locator("tr:has(:checked)").innerText(), /doomed/);
  await page.getByRole("checkbox").first().check();
  await button(page, "Compare ticked").click();
  assert.match(await page.locator(".differs").first().innerText(), /doomed[^]*a newcomer/);
}

async function keepsTicksAndFiltersAcrossSearches(page) {
  await page.goto(`${origin}/runs?q=oome`);
  await button(page, "Clear").click();
  await page.getByRole("checkbox").check();
  await button(page, "Compare ticked").click();
  await page.getByText("Tick from 2 to 4 runs").waitFor();
  await page.getByRole("searchbox").fill("算が");
  await page.keyboard.press("Enter");
  await page.locator("tr", { hasText: "足し算が違う" }).getByRole("checkbox").check();
  await page.getByText("2 ticked").waitFor();
  await page.getByLabel("Status").selectOption("verified");
  await page.getByText("No run matches").waitFor();
  await page.goBack();
  await page.locator("tr", { hasText: "足し算が違う" }).waitFor();
  assert.equal(await page.getByLabel("Status").inputValue(), "");
  await button(page, "Compare ticked").click();
  assert.match(await page.locator(".differs").first().innerText(), /doomed[^]*足し算/);
  await page.keyboard.press("/");
  await page.locator("[type=search]:focus").waitFor();
}

async function answersAndAsksForChanges(page) {
  await page.goto(origin);
  assert.match(await page.locator("#waiting h2").innerText(), /Waiting for you\s+2/);
  await page.locator("#waiting").getByText("足し算が違う").click();
  await page.getByLabel("Your answer").fill("no idea");
  await button(page, "Answer").click();
  await page.locator("#head .rejected").waitFor();
  await page.getByLabel("Ask for changes").fill("try once more");
  await button(page, "Send it back").click();
  await page.getByText("replaced by").waitFor();
}

async function decidesOnlyOnWhatIsShown(page) {
  await page.goto(origin);
  await page.locator("#waiting").getByText("mend the sum").click();
  await button(page, "Reject").click();
  await page.getByText("say what is wrong: the next").waitFor();
  await page.getByRole("textbox").fill("too terse");
  await button(page, "Reject").click();
  await page.locator("#decision").getByText("reply-2").waitFor();
  await page.getByRole("textbox").fill("still thinking");
  pipe(4, "reject", page.url().split("/").pop(), "--reason", "from the terminal");
  await page.getByText("decided elsewhere").waitFor();
  assert.equal(await page.getByRole("textbox").inputValue(), "still thinking");
  assert.ok(await button(page, "Approve").isDisabled());
  await page.reload();
  await page.getByText("a rejection ends the run for good").waitFor();
  await button(page, "Approve").click();
  await page.locator("#head .verified").waitFor();
}

async function explainsWithTheArtifactHidden(page) {
  await page.getByRole("link", { name: "Explain it" }).click();
  await page.getByLabel("What was wrong").fill("No idea.");
  await page.getByLabel("What should the harness know").fill("Sums need a plus.");
  assert.equal(await page.getByLabel("That note goes to").inputValue(), "gates");
  await button(page, "Submit to G3").click();
  await page.locator("#last").waitFor();
  assert.equal(await page.getByLabel("What should the harness know").inputValue(), "Sums need a plus.");
  await page.getByLabel("What was wrong").fill("It subtracted, and now it adds.");
  assert.doesNotMatch(await page.content(), /reply-3|add\.sh/);
  await button(page, "Submit to G3").click();
  await page.locator("#understanding").getByText("now it adds").waitFor();
}

async function fitsANarrowDarkScreen(page) {
  const run = page.url();
  await page.setViewportSize({ width: 360, height: 700 });
  await page.emulateMedia({ colorScheme: "dark" });
  const paths = ["/", "/runs", "/studies", "/compare?run=last&run=last"].map((path) => origin + path);
  for (const address of [...paths, run, `${run}/explanation`, `file://${report}`]) {
    await page.goto(address);
    await drawn(page);
    const look = () => [document.documentElement.scrollWidth, getComputedStyle(document.body).backgroundColor];
    assert.deepEqual(await page.evaluate(look), [360, "rgb(18, 19, 22)"], address);
  }
  assert.ok(await page.getByRole("columnheader", { name: "Mended" }).isVisible());
}

(async () => {
  const browser = await chromium.launch({
    executablePath: process.env.PIPE_TEST_CHROMIUM,
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
  });
  try {
    const [page, faults] = [await (await browser.newContext()).newPage(), []];
    page.setDefaultTimeout(120_000);
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("dialog", (dialog) => faults.push("a dialog opened") && dialog.dismiss());
    page.on("console", (line) => /Content.Security.Policy|attribute/i.test(line.text()) && faults.push(line.text()));
    page.on("request", (sent) => /^(data|file):/.test(sent.url()) || sent.url().startsWith(origin) || faults.push(sent.url()));
    await isTurnedAwayWithoutTheToken(page);
    await givesAnotherPortNothing(page);
    await findsTheFailingGateByKeyboard(page);
    await seesANewRunWhileTyping(page);
    await keepsTicksAndFiltersAcrossSearches(page);
    await answersAndAsksForChanges(page);
    await decidesOnlyOnWhatIsShown(page);
    await explainsWithTheArtifactHidden(page);
    await fitsANarrowDarkScreen(page);
    assert.deepEqual(faults, []);
  } finally {
    await browser.close();
  }
})();
