// Bundles the widget into the Python package. The result is committed, so users need no Node.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';

import { build } from 'esbuild';

const root = import.meta.dirname;
const read = (...path) => readFileSync(join(root, ...path), 'utf8').replaceAll('\r\n', '\n');

// Not every package marks its notice in its source, so each licence is copied whole.
function notice(name) {
  const { version } = JSON.parse(read('node_modules', name, 'package.json'));
  const licence = read('node_modules', name, 'LICENSE').replaceAll('*/', '* /').trim();
  return `/*! ${name} ${version}\n\n${licence}\n*/`;
}

const bundled = Object.keys(JSON.parse(read('package.json')).dependencies);
const header = '/* Built from labextension/ by `npm run build`. Do not edit. */';

await build({
  absWorkingDir: root,
  entryPoints: [
    { in: 'src/widget.ts', out: 'widget' },
    { in: 'src/view/styles/index.css', out: 'widget' },
  ],
  outdir: '../kernel_ext/durable_agent/_notebook/static',
  bundle: true,
  minify: true,
  format: 'esm',
  // The first versions with both container queries and `:has()`.
  target: ['chrome111', 'firefox121', 'safari16.4'],
  legalComments: 'eof',
  banner: { js: header, css: header },
  footer: { js: bundled.map(notice).join('\n') },
  logLevel: 'info',
});
