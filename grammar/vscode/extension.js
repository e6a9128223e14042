const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const command = workspace.getConfiguration("prespec").get("path");
  const documentSelector = [{ language: "prespec" }];
  client = new LanguageClient("prespec", "prespec", { command, args: ["lsp"] }, { documentSelector });
  return client.start();
};

exports.deactivate = () => (client?.isRunning() ? client.stop() : undefined);
