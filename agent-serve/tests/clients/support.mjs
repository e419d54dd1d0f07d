// Replicas and a browser for the tests beside this file, which tests/serving/replica.rs runs.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

/** Loads a package that scripts/web-clients has installed. */
export const installed = createRequire(join(process.env.WEB_CLIENTS, '/'));

/** The processes that share one store. */
export class Site {
  folder = mkdtempSync(join(tmpdir(), 'chat-'));
  children = [];

  async start({ works, pager }) {
    const env = { ...process.env, REPLICA_FOLDER: this.folder, PAGER_URL: pager, WORKS: works ? '1' : undefined };
    const args = ['--exact', 'replica::serve', '--ignored', '--nocapture'];
    const child = spawn(process.env.TEST_BINARY, args, { env, stdio: ['pipe', 'pipe', 'inherit'] });
    this.children.push(child);
    for await (const line of createInterface(child.stdout)) {
      const url = line.match(/listening on (\S+)/)?.[1];
      if (url) return { url, kill: () => child.kill('SIGKILL') && once(child, 'exit') };
    }
    throw new Error('the replica has not started');
  }

  /** The tools' effects since this was last called. */
  newEffects() {
    const lines = readFileSync(join(this.folder, 'ledger'), 'utf8').split('\n').slice(0, -1);
    const fresh = lines.slice(this.effectsRead ?? 0);
    this.effectsRead = lines.length;
    return fresh;
  }

  close() {
    this.children.forEach(child => child.kill('SIGKILL'));
    rmSync(this.folder, { recursive: true });
  }
}

export function launchBrowser() {
  const executablePath = process.env.CHROMIUM ?? execFileSync('sh', ['-c', 'command -v chromium']).toString().trim();
  return installed('playwright-core').chromium.launch({ executablePath });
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
