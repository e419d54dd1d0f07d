// The desk's chat window and its console, in Chromium.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';

import { launchBrowser, openPage, screenshot } from '../../../agent-serve/tests/clients/support.mjs';
import { Desk } from './desk.mjs';

const browser = await launchBrowser();
after(() => browser.close());

async function openChat(t) {
  const desk = await new Desk().start();
  t.after(() => desk.close());
  const page = await openPage(browser, desk.url, { viewport: { width: 720, height: 720 } });
  t.after(() => page.close());
  const send = async text => {
    await page.getByLabel('Your message').fill(text);
    await page.getByRole('button', { name: 'Send', exact: true }).click();
  };
  const shown = async () => {
    await page.locator('#send:enabled').waitFor();
    return page.locator('main').innerText();
  };
  return { desk, page, send, shown };
}

test('a customer confirms an address, which stays text, and finds the chat again after a reload', async t => {
  const { page, send, shown } = await openChat(t);
  await send('Where is order 7?');
  await page.getByText('before noon').waitFor();
  await send('Send my parcels to <img src=x onerror=alert(1)>');
  await page.getByRole('button', { name: 'Yes' }).waitFor();
  await screenshot(page, 'chat');
  await page.getByRole('button', { name: 'Yes' }).click();
  await page.getByText('Your parcels now go to <img src=x onerror=alert(1)>.').waitFor();
  const before = await shown();
  await page.reload();
  await page.getByText('Your parcels now go').waitFor();
  assert.equal(await shown(), before);
  assert.equal(await page.locator('img').count(), 0);
});

test('the window goes on after the desk is killed in the middle of its reply, and the bank pays once', async t => {
  const { desk, page, send, shown } = await openChat(t);
  await send('Refund order 7.');
  await page.getByText('We have').waitFor();
  await desk.kill();
  await page.getByText('Connecting again').waitFor();
  await desk.start();
  assert.match(await shown(), /refund is done[^]*\n\nWe have paid back \$19\.00\.$/);
  assert.equal(desk.payments.length, 1);
});

test('a reply that fails or is stopped says so, and Ctrl-C does not wait for an open stream', async t => {
  const { desk, page, send } = await openChat(t);
  await send('Refund order 1042.');
  await page.getByText('waits for a manager').waitFor();
  await page.getByRole('button', { name: 'Stop' }).click();
  await page.getByText('You have stopped this reply.').waitFor();
  await send('Refund order 13.');
  await page.getByText('This reply has failed (error').waitFor();
  await send('Refund order 1042.');
  await page.getByText('waits for a manager').waitFor();
  assert.equal(await desk.kill('SIGINT'), 0);
});

test('a manager approves less in the console, and the waiting customer reads that', async t => {
  const { desk, page, send } = await openChat(t);
  await send('Refund order 13.');
  await page.getByText('This reply has failed').waitFor();
  await page.getByRole('link', { name: 'New chat' }).click();
  await send('Refund order 1042, it broke.');
  await page.getByText('waits for a manager').waitFor();
  const staff = await openPage(browser, desk.console, { viewport: { width: 1040, height: 640 } });
  await screenshot(staff, 'console');
  await staff.getByRole('link', { name: 'Review' }).click();
  await staff.getByRole('link', { name: 'Change and approve' }).click();
  await staff.getByLabel('cents').fill('7000');
  await staff.getByRole('button', { name: 'Approve as changed' }).click();
  await page.getByText('We have paid back $70.00.').waitFor();
});
