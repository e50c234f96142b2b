"""Holds our requests and the fake server to Daytona's own SDK.

Arguments: the fake's address, and a file with the path and JSON body of each of our requests.
"""

import json
import sys
from pathlib import Path

import daytona
import daytona_api_client
import daytona_toolbox_api_client as toolbox

MODELS = {
    "sandbox": daytona_api_client.CreateSandbox,
    "execute": toolbox.ExecuteRequest,
    "session": toolbox.CreateSessionRequest,
    "exec": toolbox.SessionExecuteRequest,
}

seen = set()
for path, body in json.loads(Path(sys.argv[2]).read_text()):
    kind = path.rsplit("/", 1)[-1]
    request = MODELS[kind].from_dict(body)
    assert not request.additional_properties, (path, request.additional_properties)
    seen.add(kind)
assert seen == set(MODELS), seen

client = daytona.Daytona(daytona.DaytonaConfig(api_key="test-key", api_url=sys.argv[1]))
created = client.create(
    daytona.CreateSandboxFromImageParams(name="by-sdk", image="debian")
)
sandbox = client.get("by-sdk")
assert sandbox.id == created.id
home = sandbox.process.exec("echo $HOME").result.strip()
sandbox.fs.upload_file(b"uploaded", f"{home}/file")
result = sandbox.process.exec("cat ~/file; exit 3")
assert (result.result.strip(), result.exit_code) == ("uploaded", 3), result
sandbox.process.create_session("s")
command = daytona.SessionExecuteRequest(command="true", run_async=True)
assert sandbox.process.execute_session_command("s", command).cmd_id
sandbox.process.delete_session("s")
sandbox.stop()
sandbox.start()
client.delete(sandbox)
print("the SDK agrees")
