from app.dashboard import assets, graphiql

routes = [graphiql.route, assets.static]
