apiVersion: v1
kind: Config
current-context: node
contexts: [{name: node, context: {cluster: node, user: admin}}]
clusters: [{name: node, cluster: {server: "https://10.88.0.1:6443", certificate-authority: ca.crt}}]
users: [{name: admin, user: {token: "TOKEN"}}]
