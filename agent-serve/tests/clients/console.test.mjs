// The console in Chromium. tests/serving/desk.rs explains the runs' scripts and the header `operator`.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { after, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { Site, launchBrowser, openPage, screenshot } from './support.mjs';

const browser = await launchBrowser();
after(() => browser.close());
const DESKTOP = { viewport: { width: 1040, height: 700 } };
const PHONE = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true };

async function listen(t, handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

async function until(find) {
  for (let waited = 0; waited < 60_000; waited += 20, await sleep(20)) {
    const found = await find();
    if (found) return found;
  }
  assert.fail(`${find} has not come true`);
}

/** A desk that works, and pages to a Slack of its own. */
async function office(t) {
  const [site, pages] = [new Site(), []];
  t.after(() => site.close());
  const pager = await listen(t, async (request, response) => pages.push((await json(request)).text) && response.end());
  const replica = await site.start({ works: true, pager });
  const headers = { 'content-type': 'application/json' };
  return {
    site,
    replica,
    pages,
    url: `${replica.url}/agents`,
    submit: async (key, script, tenant = 'acme') =>
      (await fetch(`${replica.url}/submit`, { method: 'POST', headers, body: JSON.stringify([key, tenant, script]) })).text(),
    linkIn: async words => (await until(() => pages.find(page => page.includes(words)))).split('\n').at(-1),
    async open(url, operator, options = DESKTOP) {
      const page = await openPage(browser, 'about:blank', { ...options, extraHTTPHeaders: { operator } });
      t.after(() => page.context().close());
      page.on('console', message => assert.doesNotMatch(message.text(), /Content Security Policy/));
      await page.goto(url);
      return page;
    },
  };
}

const press = (page, name) => page.getByRole('button', { name, exact: true }).click();
const isDone = page => page.locator('.badge', { hasText: 'Done' }).waitFor();
const fitsItsWidth = async page => assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));

test('a manager follows the link in a request, changes the amount by keyboard and approves', async t => {
  const { site, submit, linkIn, open } = await office(t);
  await submit('ticket-1', 'call find_order {"id": 7}\nsay I am sorry. & call refund {"cents": 12900, "note": "broken lamp"}\nsay It is paid back, and on its way to you.');
  const page = await open(await linkIn('approval_requested'), 'grace approve');
  assert.match(await page.locator('section.card').innerText(), /the limit is s3cret[^]*cents\s+12900\s*= 129\.00\s+note\s+broken lamp/);
  await screenshot(page, 'approval');
  while ((await page.evaluate(() => document.activeElement.textContent)) !== 'Change and approve…') await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
  await page.locator('input[data-cents]:focus').waitFor();
  await page.keyboard.press('Control+A');
  await page.keyboard.type('7000');
  await page.getByText('= 70.00').waitFor();
  await screenshot(page, 'amendment');
  await page.keyboard.press('Enter');
  await isDone(page);
  assert.match(await page.locator('.steps').innerText(), /grace\s+approved the call with other arguments[^]*changed to\s+cents\s+7000/);
  assert.deepEqual(site.newEffects(), ['paid 7000']);
  await screenshot(page, 'run');
});

test('of two people who answer, the second is told who was first', async t => {
  const { site, submit, linkIn, open } = await office(t);
  await submit('ticket-1', 'call refund {"cents": 90}');
  const link = await linkIn('approval_requested');
  const names = ['grace', 'ada'];
  const pages = await Promise.all(names.map(name => open(link, `${name} approve`, { ...PHONE, colorScheme: 'dark' })));
  await screenshot(pages[0], 'approval-phone');
  await fitsItsWidth(pages[0]);
  await Promise.all(pages.map(page => Promise.all([page.waitForEvent('load'), press(page, 'Approve')])));
  const second = pages.findIndex(page => page.url().includes('/approvals/'));
  assert.match(await pages[second].getByRole('status').innerText(), new RegExp(`^${names[1 - second]} was first, and approved`));
  await isDone(pages[1 - second]);
  await screenshot(pages[1 - second], 'run-phone');
  assert.deepEqual(site.newEffects(), ['paid 90']);
});

test('a button that is pressed twice acts once, with the script or without it', async t => {
  const { site, url, submit, pages, open } = await office(t);
  for (const javaScriptEnabled of [true, false]) {
    const run = await submit(`ticket-${javaScriptEnabled}`, 'call send_receipt {"to": "ada"}');
    const before = pages.length;
    await until(() => pages.length === before + 1);
    const page = await open(`${url}/runs/${run}`, 'ada mend', { ...DESKTOP, javaScriptEnabled });
    await until(async () => (await page.goto(`${url}/runs/${run}/retry`)).url().endsWith('retry'));
    await screenshot(page, 'retry');
    await page.getByRole('button', { name: 'Retry' }).dblclick();
    await until(() => pages.length === before + 2);
    await sleep(500);
    assert.deepEqual(site.newEffects(), ['tried ada', 'tried ada']);
  }
});

test('from the link in a page, the person on call copies the key of a cut-off payment and settles it', async t => {
  const { site, submit, pages, linkIn, open } = await office(t);
  await submit('ticket-1', 'call refund {"cents": 13, "note": "the bank has not answered"}\nsay It is paid back.');
  const page = await open(await linkIn('outcome is unknown'), 'ada mend', { ...DESKTOP, permissions: ['clipboard-read', 'clipboard-write'] });
  await press(page, 'Copy');
  await page.getByRole('button', { name: 'Copied' }).waitFor();
  assert(pages[0].includes(`(idempotency key ${await page.evaluate(() => navigator.clipboard.readText())})`));
  await page.getByLabel('It had its effect').check();
  await page.getByLabel('The result, or the reason').fill('Receipt 4711');
  await screenshot(page, 'settle');
  await press(page, 'Settle');
  await isDone(page);
  assert.match(await page.locator('.steps').innerText(), /ada\s+settled the call of refund: it had its effect[^]*Receipt 4711/);
  assert.deepEqual(site.newEffects(), ['paid 13']);
});

test('500 runs that have failed for one cause are one row, and one action retries them all', async t => {
  const { site, url, submit, open } = await office(t);
  await Promise.all(Array.from({ length: 500 }, (_, n) => submit(`ticket-${n}`, `call refund {"cents": 5}\nfail ${n}`)));
  const page = await open(url, 'ada mend');
  await until(async () => (await page.reload()) && page.getByRole('heading', { name: '500 runs of desk have failed' }).count());
  assert.equal(await page.getByRole('article').count(), 1);
  await page.getByRole('link', { name: 'Review' }).click();
  assert.match(await page.locator('.plan').innerText(), /^Does not run again\s+refund\s+500 calls$/);
  await screenshot(page, 'failures');
  await press(page, 'Retry 500 runs');
  await page.getByText('Reopened 500 runs.').waitFor();
  await page.getByRole('heading', { name: 'Nothing needs you' }).waitFor();
  await screenshot(page, 'empty');
  for (const state of ['ready', 'running', 'failed']) {
    await until(async () => (await page.goto(`${url}/runs?state=${state}`)) && page.getByText('No run passes').count());
  }
  assert.equal(site.newEffects().length, 500);
});

test('markup, an override, a 5 MB result and a key with slashes stay text, and the pages stay small', async t => {
  const { url, submit, pages, open } = await office(t);
  const bad = '</bdi></textarea>"><img src=x onerror=alert(1)><script>alert(1)</script>\u202egnp.exe';
  const call = (tool, input) => `call ${tool} ${JSON.stringify(input)}`;
  const start = `say ${bad.replaceAll(' ', '')} & ${call('echo', { text: bad, times: 62_000 })} & ${call('<b>\u202e', { [bad]: [bad] })}\n`;
  const keys = ['approval', 'unknown', 'failure'].map(kind => `../a/b?c#/${kind}/${bad}`);
  const ends = [call('refund', { cents: 90, note: bad }), call('refund', { cents: 13, note: bad }), call('send_receipt', { to: bad })];
  const runs = await Promise.all(keys.map((key, place) => submit(key, start + ends[place], bad)));
  await until(() => pages.length === 3);
  const page = await open(url, 'ada approve mend', PHONE);
  await until(async () => (await page.reload()) && (await page.getByRole('article').count()) === 3);
  await screenshot(page, 'inbox-phone');
  const items = await page.locator('article a').evaluateAll(links => links.map(link => link.href));
  const searches = keys.map(key => `${url}/find?q=${encodeURIComponent(key)}`);
  for (const address of [url, `${url}/runs`, ...items, `${items[0]}?change`, ...searches, `${url}/runs/${runs[2]}/retry`]) {
    const response = await page.goto(address);
    const [markup, text] = [await response.text(), await page.locator('main').innerText()];
    assert(response.ok() && markup.length < 100_000 && !markup.includes('\u202e'), address);
    assert.match(text, /<script>alert\(1\)<\/script>\\u\{?202e\}?gnp\.exe/, address);
    assert.equal(await page.locator('body :is(img, script, b)').count(), 0, address);
    await fitsItsWidth(page);
  }
  await page.goto(searches[0]);
  await page.getByText(/cut here, of 5\.\d MB/).waitFor();
  await screenshot(page, 'hostile');
});

test('a right-to-left letter reverses no numbers, and many hidden characters or deep tables break no page', async t => {
  const { url, submit, pages, open } = await office(t);
  const link = async (key, input) => {
    const before = pages.length;
    await submit(key, `call refund ${JSON.stringify({ cents: 90, note: input })}`);
    return (await until(() => pages[before])).split('\n').at(-1);
  };
  const page = await open(await link('account', '\u05d0 1111 2222'), 'grace approve', PHONE);
  const lefts = await page.locator('section .text', { hasText: '1111' }).evaluate(({ lastChild: digits }) =>
    ['1111', '2222'].map(group => {
      const range = new Range();
      range.setStart(digits, digits.data.indexOf(group));
      range.setEnd(digits, digits.data.indexOf(group) + 4);
      return range.getBoundingClientRect().left;
    }));
  assert(lefts[0] < lefts[1]);

  await page.goto(await link('hidden', 'x\u200b'.repeat(25_000)));
  await page.getByText('too long to show whole').waitFor();
  assert((await page.locator('mark').count()) < 2_000);

  const deep = { order_details: { shipping_address: { recipient_information: { name: 'Ada Lovelace' } } }, id: 7 };
  const run = await submit('deep', `call nobody ${JSON.stringify(deep)}`);
  await page.goto(`${url}/runs/${run}`);
  await isDone(page);
  assert((await page.locator('.value .value .text', { hasText: 'Ada Lovelace' }).boundingBox()).width > 100);
  await fitsItsWidth(page);
  await screenshot(page, 'deep');
});

test('an operator who may only read gets no buttons, and one of another tenant finds nothing', async t => {
  const { url, submit, linkIn, open } = await office(t);
  await submit('ticket-1', 'call refund {"cents": 90}');
  const link = await linkIn('approval_requested');
  const reader = await open(link, 'eve');
  await reader.getByText('Somebody who may approve must answer this.').waitFor();
  await reader.getByRole('link', { name: 'Open the run' }).click();
  await reader.getByText('Waits for approval', { exact: true }).waitFor();
  assert.equal(await reader.locator('main :is(button, form)').count(), 0);

  const stranger = await open(link, 'eve approve mend only=globex');
  await stranger.getByRole('heading', { name: 'Nothing was found' }).waitFor();
  await stranger.getByRole('searchbox').fill('ticket-1');
  await Promise.all([stranger.waitForURL(/q=/), stranger.keyboard.press('Enter')]);
  await stranger.getByRole('heading', { name: 'Nothing was found' }).waitFor();
  await stranger.goto(url);
  await stranger.getByRole('heading', { name: 'Nothing needs you' }).waitFor();
});

test('a page of another origin can neither send a form nor frame the console', async t => {
  const { site, url, submit, open, linkIn } = await office(t);
  await submit('ticket-1', 'call refund {"cents": 90}');
  const approval = (await linkIn('approval_requested')).replace('/find/', '/approvals/');
  const markup = `<iframe src="${approval}"></iframe><form method=post action="${approval}"><button name=action value=approve>Win</button></form>`;
  const page = await open(url, 'grace approve');
  page.removeAllListeners('console');
  await page.goto(await listen(t, (_, response) => response.setHeader('content-type', 'text/html').end(markup)));
  assert.equal(await page.frames()[1].getByText('wants to run').count(), 0);
  await press(page, 'Win');
  await page.getByRole('heading', { name: 'That came from another site' }).waitFor();
  await page.goto(approval);
  await page.getByRole('button', { name: 'Approve', exact: true }).waitFor();
  assert.deepEqual(site.newEffects(), []);
});

test('a run is live, keeps a message that is being typed, and says when it is out of date', async t => {
  const { replica, url, submit, open, linkIn } = await office(t);
  const run = await submit('ticket-1', 'call refund {"cents": 90}\ncall refund {"cents": 80}');
  const approval = (await linkIn('approval_requested')).split('/').at(-1);
  const page = await open(`${url}/runs/${run}`, 'ada mend');
  await page.getByText('Send a message…').click();
  await page.getByLabel('The model reads this').fill('Be brief');
  await fetch(`${replica.url}/manager/${approval}/70`, { method: 'POST' });
  await page.locator('.steps').getByText('70 cents').waitFor();
  await press(page, 'Send');
  await page.locator('#needs').getByText('Be brief').waitFor();
  await screenshot(page, 'run-waiting');
  const list = await open(`${url}/runs`, 'ada', { ...DESKTOP, colorScheme: 'dark' });
  await screenshot(list, 'runs');
  await replica.kill();
  await page.getByText('The console cannot be reached.').waitFor();
});
