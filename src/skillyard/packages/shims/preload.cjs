// Lets `import` find the environment's packages: only `require` looks in NODE_PATH.
const modules = require("node:module");
const { pathToFileURL } = require("node:url");
const { isMainThread, parentPort } = require("node:worker_threads");

const parentURL = pathToFileURL(`${process.env.SKILL_NODE_MODULES}/`).href;

// A second try, so a project's own node_modules wins. The first error names the real importer.
function resolve(specifier, context, next) {
  const retry = (error) => {
    if (error?.code !== "ERR_MODULE_NOT_FOUND" || !/^[@\w]/.test(specifier)) throw error;
    return attempt(
      () => next(specifier, { ...context, parentURL }),
      (second) => {
        throw second?.code === error.code ? error : second;
      },
    );
  };
  return attempt(() => next(specifier, context), retry);
}

// Hooks are synchronous under `registerHooks`, and asynchronous under `register`.
function attempt(action, recover) {
  let result;
  try {
    result = action();
  } catch (error) {
    return recover(error);
  }
  return result instanceof Promise ? result.catch(recover) : result;
}

exports.resolve = resolve;

if (modules.registerHooks) {
  modules.registerHooks({ resolve });
} else if (isMainThread || parentPort) {
  // Not on the thread that runs the hooks, which loads this file too.
  modules.register?.(pathToFileURL(__filename));
}
