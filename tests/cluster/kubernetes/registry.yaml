version: 0.1
http: {addr: "127.0.0.1:5000"}
storage:
  filesystem: {rootdirectory: /nonexistent}
