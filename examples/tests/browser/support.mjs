// Starts the example `desk` and Chromium. tests/programs.rs runs the tests beside this file.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

const { chromium } = createRequire(join(process.env.WEB_CLIENTS, '/'))('playwright-core');

export function launchBrowser() {
  const executablePath = process.env.CHROMIUM ?? execFileSync('sh', ['-c', 'command -v chromium']).toString().trim();
  return chromium.launch({ executablePath });
}

/** The example as a process. It keeps its store and its port when it is started again. */
export class Desk {
  folder = mkdtempSync(join(tmpdir(), 'desk-'));
  lines = [];

  async start() {
    const env = { ...process.env, PORT: this.url ? new URL(this.url).port : '0' };
    this.child = spawn(process.env.DESK, [], { cwd: this.folder, env, stdio: ['ignore', 'pipe', 'ignore'] });
    const lines = createInterface(this.child.stdout).on('line', line => this.lines.push(line));
    const [first] = await once(lines, 'line');
    this.url = first.match(/http\S+/)[0];
    return this;
  }

  get payments() {
    return this.lines.filter(line => line.startsWith('The bank is asked'));
  }

  async kill(signal = 'SIGKILL') {
    this.child.kill(signal);
    return (await once(this.child, 'exit'))[0];
  }

  close() {
    this.child.kill('SIGKILL');
    rmSync(this.folder, { recursive: true });
  }
}

/** A page in a browser of its own, on which a script's error fails the test. */
export async function openPage(browser, url, options) {
  const page = await (await browser.newContext(options)).newPage();
  page.on('pageerror', error => {
    throw error;
  });
  await page.goto(url);
  return page;
}

/** Saves a picture of the page, if `SCREENSHOTS` names a folder. */
export async function screenshot(page, name) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true });
}
