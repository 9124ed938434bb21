BEGIN TRANSACTION;
CREATE TABLE modeltests_accepted (
	series BIGINT NOT NULL, 
	run INTEGER NOT NULL, 
	accepted DATETIME NOT NULL, 
	reason TEXT NOT NULL, 
	level_ms DOUBLE NOT NULL, 
	PRIMARY KEY (series, run)
);
INSERT INTO "modeltests_accepted" VALUES(123325505490383017,6,'2026-12-25 15:52:40.000000','known',12.0);
CREATE TABLE modeltests_environments (
	id VARCHAR(12) NOT NULL, 
	facts TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "modeltests_environments" VALUES('46e84cee9dea','{"onnxruntime": "1.32.0", "onnxruntime_build": null, "onnxruntime_branch": "main", "onnxruntime_commit": "0000001ccccccccccccccccccccccccccccccccc", "onnxruntime_commit_date": "2026-01-01T00:00:00+02:00", "image": null, "gpu": "NVIDIA A10", "compute_capability": null, "driver": "570", "cuda": null, "cublas": null, "cudnn": null, "tensorrt": null, "cpu": null, "cpu_count": null, "system": null, "python": null, "numpy": null, "onnx": null, "modeltests": null, "variables": {}}');
INSERT INTO "modeltests_environments" VALUES('e54dbf34a1a6','{"onnxruntime": "1.32.0", "onnxruntime_build": null, "onnxruntime_branch": "main", "onnxruntime_commit": "0000002ccccccccccccccccccccccccccccccccc", "onnxruntime_commit_date": "2026-01-02T00:00:00+02:00", "image": null, "gpu": "NVIDIA A10", "compute_capability": null, "driver": "570", "cuda": null, "cublas": null, "cudnn": null, "tensorrt": null, "cpu": null, "cpu_count": null, "system": null, "python": null, "numpy": null, "onnx": null, "modeltests": null, "variables": {}}');
INSERT INTO "modeltests_environments" VALUES('1a0da29661bb','{"onnxruntime": "1.32.0", "onnxruntime_build": null, "onnxruntime_branch": "main", "onnxruntime_commit": "0000003ccccccccccccccccccccccccccccccccc", "onnxruntime_commit_date": "2026-01-03T00:00:00+02:00", "image": null, "gpu": "NVIDIA A10", "compute_capability": null, "driver": "570", "cuda": null, "cublas": null, "cudnn": null, "tensorrt": null, "cpu": null, "cpu_count": null, "system": null, "python": null, "numpy": null, "onnx": null, "modeltests": null, "variables": {}}');
INSERT INTO "modeltests_environments" VALUES('e7962122ea88','{"onnxruntime": "1.32.0", "onnxruntime_build": null, "onnxruntime_branch": "main", "onnxruntime_commit": "0000004ccccccccccccccccccccccccccccccccc", "onnxruntime_commit_date": "2026-01-04T00:00:00+02:00", "image": null, "gpu": "NVIDIA A10", "compute_capability": null, "driver": "570", "cuda": null, "cublas": null, "cudnn": null, "tensorrt": null, "cpu": null, "cpu_count": null, "system": null, "python": null, "numpy": null, "onnx": null, "modeltests": null, "variables": {}}');
INSERT INTO "modeltests_environments" VALUES('cbbdbf212742','{"onnxruntime": "1.32.0", "onnxruntime_build": null, "onnxruntime_branch": "main", "onnxruntime_commit": "0000005ccccccccccccccccccccccccccccccccc", "onnxruntime_commit_date": "2026-01-05T00:00:00+02:00", "image": null, "gpu": "NVIDIA A10", "compute_capability": null, "driver": "570", "cuda": null, "cublas": null, "cudnn": null, "tensorrt": null, "cpu": null, "cpu_count": null, "system": null, "python": null, "numpy": null, "onnx": null, "modeltests": null, "variables": {}}');
INSERT INTO "modeltests_environments" VALUES('3a05b0fef081','{"onnxruntime": "1.32.0", "onnxruntime_build": null, "onnxruntime_branch": "main", "onnxruntime_commit": "0000006ccccccccccccccccccccccccccccccccc", "onnxruntime_commit_date": "2026-01-06T00:00:00+02:00", "image": null, "gpu": "NVIDIA A10", "compute_capability": null, "driver": "580", "cuda": null, "cublas": null, "cudnn": null, "tensorrt": null, "cpu": null, "cpu_count": null, "system": null, "python": null, "numpy": null, "onnx": null, "modeltests": null, "variables": {}}');
INSERT INTO "modeltests_environments" VALUES('7f07f48746ec','{"onnxruntime": "1.32.0", "onnxruntime_build": null, "onnxruntime_branch": "main", "onnxruntime_commit": "0000007ccccccccccccccccccccccccccccccccc", "onnxruntime_commit_date": "2026-01-07T00:00:00+02:00", "image": null, "gpu": "NVIDIA A10", "compute_capability": null, "driver": "580", "cuda": null, "cublas": null, "cudnn": null, "tensorrt": null, "cpu": null, "cpu_count": null, "system": null, "python": null, "numpy": null, "onnx": null, "modeltests": null, "variables": {}}');
INSERT INTO "modeltests_environments" VALUES('9586c6097f72','{"onnxruntime": "1.32.0", "onnxruntime_build": null, "onnxruntime_branch": "main", "onnxruntime_commit": "0000008ccccccccccccccccccccccccccccccccc", "onnxruntime_commit_date": "2026-01-08T00:00:00+02:00", "image": null, "gpu": "NVIDIA A10", "compute_capability": null, "driver": "580", "cuda": null, "cublas": null, "cudnn": null, "tensorrt": null, "cpu": null, "cpu_count": null, "system": null, "python": null, "numpy": null, "onnx": null, "modeltests": null, "variables": {}}');
CREATE TABLE modeltests_results (
	series BIGINT NOT NULL, 
	run INTEGER NOT NULL, 
	environment VARCHAR(12) NOT NULL, 
	status VARCHAR(16) NOT NULL, 
	failed BOOLEAN NOT NULL, 
	message TEXT NOT NULL, 
	unstable BOOLEAN NOT NULL, 
	median_ms DOUBLE, 
	mean_ms DOUBLE, 
	p90_ms DOUBLE, 
	session_ms DOUBLE, 
	gpu_mib DOUBLE, 
	host_mib DOUBLE, 
	tolerance_used DOUBLE, 
	PRIMARY KEY (series, run)
)
 WITHOUT ROWID

;
INSERT INTO "modeltests_results" VALUES(123325505490383017,1,'46e84cee9dea','pass',0,'',0,10.0,10.0,10.0,100.0,500.0,NULL,0.1);
INSERT INTO "modeltests_results" VALUES(123325505490383017,2,'e54dbf34a1a6','pass',0,'',0,10.0,10.0,10.0,100.0,500.0,NULL,0.1);
INSERT INTO "modeltests_results" VALUES(123325505490383017,3,'1a0da29661bb','pass',0,'',0,10.0,10.0,10.0,100.0,500.0,NULL,0.1);
INSERT INTO "modeltests_results" VALUES(123325505490383017,4,'e7962122ea88','pass',0,'',0,10.0,10.0,10.0,100.0,500.0,NULL,0.1);
INSERT INTO "modeltests_results" VALUES(123325505490383017,5,'cbbdbf212742','pass',0,'',0,10.0,10.0,10.0,100.0,500.0,NULL,0.1);
INSERT INTO "modeltests_results" VALUES(123325505490383017,6,'3a05b0fef081','pass',0,'',0,12.0,12.0,12.0,100.0,500.0,NULL,0.1);
INSERT INTO "modeltests_results" VALUES(123325505490383017,7,'7f07f48746ec','pass',0,'',0,12.0,12.0,12.0,100.0,500.0,NULL,0.1);
INSERT INTO "modeltests_results" VALUES(123325505490383017,8,'9586c6097f72','pass',0,'',0,12.0,12.0,12.0,100.0,500.0,NULL,0.1);
CREATE TABLE modeltests_runs (
	number INTEGER NOT NULL, 
	digest VARCHAR(64) NOT NULL, 
	posted DATETIME NOT NULL, 
	started DATETIME NOT NULL, 
	commit_date DATETIME NOT NULL, 
	model_group TEXT NOT NULL, 
	branch TEXT NOT NULL, 
	commit_id TEXT NOT NULL, 
	pipeline_commit TEXT NOT NULL, 
	url TEXT NOT NULL, 
	notes TEXT NOT NULL, 
	complete BOOLEAN NOT NULL, 
	PRIMARY KEY (number), 
	UNIQUE (digest)
);
INSERT INTO "modeltests_runs" VALUES(1,'61b0893904a98adfb602fca04790c530a106b4297e4e6b2100454d4fa1ff0b9c','2026-12-25 15:52:40.000000','2026-06-01 00:00:00.000000','2025-12-31 22:00:00.000000','zoo','main','0000001ccccccccccccccccccccccccccccccccc','pipeline','https://ci.example.com/1','{}',1);
INSERT INTO "modeltests_runs" VALUES(2,'ecd7150c8a2dc7ff0ee13519f28e8f20d93b8c9338aed12042de8d932b2e5260','2026-12-25 15:52:40.000000','2026-06-01 00:00:00.000000','2026-01-01 22:00:00.000000','zoo','main','0000002ccccccccccccccccccccccccccccccccc','pipeline','https://ci.example.com/1','{}',1);
INSERT INTO "modeltests_runs" VALUES(3,'a9cdb2ebeb6962dc0c8adcf96f8e34036fd9eaac0417d2623164e05a98cbae67','2026-12-25 15:52:40.000000','2026-06-01 00:00:00.000000','2026-01-02 22:00:00.000000','zoo','main','0000003ccccccccccccccccccccccccccccccccc','pipeline','https://ci.example.com/1','{}',1);
INSERT INTO "modeltests_runs" VALUES(4,'40a502b059556319df39fb082a48f2e883f3584678cf66b4f5febeb6be6a1b87','2026-12-25 15:52:40.000000','2026-06-01 00:00:00.000000','2026-01-03 22:00:00.000000','zoo','main','0000004ccccccccccccccccccccccccccccccccc','pipeline','https://ci.example.com/1','{}',1);
INSERT INTO "modeltests_runs" VALUES(5,'33d311f6c9d3ffaf49ec6b92a662702be7968d6bb4eabbafdac456e5111cbccb','2026-12-25 15:52:40.000000','2026-06-01 00:00:00.000000','2026-01-04 22:00:00.000000','zoo','main','0000005ccccccccccccccccccccccccccccccccc','pipeline','https://ci.example.com/1','{}',1);
INSERT INTO "modeltests_runs" VALUES(6,'51c7606519a13ae6107296ec571b3ee801ded965d1b01c06a3cf9d98bdc67b5e','2026-12-25 15:52:40.000000','2026-06-01 00:00:00.000000','2026-01-05 22:00:00.000000','zoo','main','0000006ccccccccccccccccccccccccccccccccc','pipeline','https://ci.example.com/1','{}',1);
INSERT INTO "modeltests_runs" VALUES(7,'c8c87d1921e3f415e8c4c4db777017a1c81915d946a2e4375fbafdd573307467','2026-12-25 15:52:40.000000','2026-06-01 00:00:00.000000','2026-01-06 22:00:00.000000','zoo','main','0000007ccccccccccccccccccccccccccccccccc','pipeline','https://ci.example.com/1','{}',1);
INSERT INTO "modeltests_runs" VALUES(8,'909ef2a28721d7bdcad09003649b72455ac7c0c2daff2694c768571fe614198f','2026-12-25 15:52:40.000000','2026-06-01 00:00:00.000000','2026-01-07 22:00:00.000000','zoo','main','0000008ccccccccccccccccccccccccccccccccc','pipeline','https://ci.example.com/1','{}',1);
CREATE TABLE modeltests_series (
	id BIGINT NOT NULL, 
	branch TEXT NOT NULL, 
	suite TEXT NOT NULL, 
	model TEXT NOT NULL, 
	content TEXT NOT NULL, 
	target TEXT NOT NULL, 
	variant TEXT NOT NULL, 
	device TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "modeltests_series" VALUES(123325505490383017,'main','zoo','a','','cuda','','NVIDIA A10');
CREATE TABLE modeltests_version (
	version INTEGER NOT NULL, 
	PRIMARY KEY (version)
);
INSERT INTO "modeltests_version" VALUES(1);
CREATE INDEX ix_modeltests_results_run ON modeltests_results (run);
CREATE VIEW ep_model_fails AS SELECT modeltests_series.model AS "Model", CASE modeltests_series.target WHEN 'cpu' THEN 'ORT-CPUFp32' WHEN 'cuda' THEN 'ORT-CUDAFp32' WHEN 'tensorrt' THEN 'ORT-TRTFp32' WHEN 'trt-native' THEN 'TRTFp32' WHEN 'cuda-fp16' THEN 'ORT-CUDAFp16' WHEN 'tensorrt-fp16' THEN 'ORT-TRTFp16' WHEN 'trt-native-fp16' THEN 'TRTFp16' ELSE modeltests_series.target END AS "Ep", CASE modeltests_results.status WHEN 'mismatch' THEN 'result accuracy issue' WHEN 'xpass' THEN 'script error' ELSE 'runtime error' END AS "ErrorType", modeltests_results.message AS "ErrorMessage", modeltests_runs.model_group AS "Group" 
FROM modeltests_results JOIN modeltests_runs ON modeltests_results.run = modeltests_runs.number JOIN modeltests_series ON modeltests_results.series = modeltests_series.id 
WHERE modeltests_runs.number IN (SELECT max(earlier.number) AS max_1 
FROM modeltests_runs AS earlier GROUP BY earlier.model_group) AND modeltests_results.failed = 1;
CREATE VIEW ep_model_memory AS SELECT modeltests_series.model AS "Model", max(CASE WHEN (modeltests_series.target = 'cuda') THEN modeltests_results.gpu_mib END) AS "CudaFp32", max(CASE WHEN (modeltests_series.target = 'tensorrt') THEN modeltests_results.gpu_mib END) AS "TrtFp32", max(CASE WHEN (modeltests_series.target = 'trt-native') THEN modeltests_results.gpu_mib END) AS "StandaloneFp32", max(CASE WHEN (modeltests_series.target = 'cuda-fp16') THEN modeltests_results.gpu_mib END) AS "CudaFp16", max(CASE WHEN (modeltests_series.target = 'tensorrt-fp16') THEN modeltests_results.gpu_mib END) AS "TrtFp16", max(CASE WHEN (modeltests_series.target = 'trt-native-fp16') THEN modeltests_results.gpu_mib END) AS "StandaloneFp16", modeltests_runs.model_group AS "Group" 
FROM modeltests_results JOIN modeltests_runs ON modeltests_results.run = modeltests_runs.number JOIN modeltests_series ON modeltests_results.series = modeltests_series.id 
WHERE modeltests_runs.number IN (SELECT max(earlier.number) AS max_1 
FROM modeltests_runs AS earlier GROUP BY earlier.model_group) GROUP BY modeltests_series.model, modeltests_runs.model_group;
CREATE VIEW ep_model_latency AS SELECT modeltests_series.model AS "Model", max(CASE WHEN (modeltests_series.target = 'cpu') THEN modeltests_results.mean_ms END) AS "CpuFp32", max(CASE WHEN (modeltests_series.target = 'cuda') THEN modeltests_results.mean_ms END) AS "CudaEpFp32", max(CASE WHEN (modeltests_series.target = 'tensorrt') THEN modeltests_results.mean_ms END) AS "TrtEpFp32", max(CASE WHEN (modeltests_series.target = 'trt-native') THEN modeltests_results.mean_ms END) AS "StandaloneFp32", (100 * (max(CASE WHEN (modeltests_series.target = 'cuda') THEN modeltests_results.mean_ms END) - max(CASE WHEN (modeltests_series.target = 'tensorrt') THEN modeltests_results.mean_ms END))) / (nullif(max(CASE WHEN (modeltests_series.target = 'cuda') THEN modeltests_results.mean_ms END), 0) + 0.0) AS "TrtGain-CudaFp32", (100 * (max(CASE WHEN (modeltests_series.target = 'trt-native') THEN modeltests_results.mean_ms END) - max(CASE WHEN (modeltests_series.target = 'tensorrt') THEN modeltests_results.mean_ms END))) / (nullif(max(CASE WHEN (modeltests_series.target = 'trt-native') THEN modeltests_results.mean_ms END), 0) + 0.0) AS "EpGain-TrtFp32", max(CASE WHEN (modeltests_series.target = 'cuda-fp16') THEN modeltests_results.mean_ms END) AS "CudaEpFp16", max(CASE WHEN (modeltests_series.target = 'tensorrt-fp16') THEN modeltests_results.mean_ms END) AS "TrtEpFp16", max(CASE WHEN (modeltests_series.target = 'trt-native-fp16') THEN modeltests_results.mean_ms END) AS "StandaloneFp16", (100 * (max(CASE WHEN (modeltests_series.target = 'cuda-fp16') THEN modeltests_results.mean_ms END) - max(CASE WHEN (modeltests_series.target = 'tensorrt-fp16') THEN modeltests_results.mean_ms END))) / (nullif(max(CASE WHEN (modeltests_series.target = 'cuda-fp16') THEN modeltests_results.mean_ms END), 0) + 0.0) AS "TrtGain-CudaFp16", (100 * (max(CASE WHEN (modeltests_series.target = 'trt-native-fp16') THEN modeltests_results.mean_ms END) - max(CASE WHEN (modeltests_series.target = 'tensorrt-fp16') THEN modeltests_results.mean_ms END))) / (nullif(max(CASE WHEN (modeltests_series.target = 'trt-native-fp16') THEN modeltests_results.mean_ms END), 0) + 0.0) AS "EpGain-TrtFp16", modeltests_runs.model_group AS "Group" 
FROM modeltests_results JOIN modeltests_runs ON modeltests_results.run = modeltests_runs.number JOIN modeltests_series ON modeltests_results.series = modeltests_series.id 
WHERE modeltests_runs.number IN (SELECT max(earlier.number) AS max_1 
FROM modeltests_runs AS earlier GROUP BY earlier.model_group) GROUP BY modeltests_series.model, modeltests_runs.model_group;
CREATE VIEW ep_models_status AS SELECT modeltests_series.model AS "Model", max(CASE WHEN (modeltests_series.target = 'cpu') THEN CASE WHEN modeltests_results.failed THEN 'Fail' WHEN (modeltests_results.status IN ('pass', 'xpass')) THEN 'Pass' END END) AS "CpuFp32", max(CASE WHEN (modeltests_series.target = 'cuda') THEN CASE WHEN modeltests_results.failed THEN 'Fail' WHEN (modeltests_results.status IN ('pass', 'xpass')) THEN 'Pass' END END) AS "CudaEpFp32", max(CASE WHEN (modeltests_series.target = 'tensorrt') THEN CASE WHEN modeltests_results.failed THEN 'Fail' WHEN (modeltests_results.status IN ('pass', 'xpass')) THEN 'Pass' END END) AS "TrtEpFp32", max(CASE WHEN (modeltests_series.target = 'trt-native') THEN CASE WHEN modeltests_results.failed THEN 'Fail' WHEN (modeltests_results.status IN ('pass', 'xpass')) THEN 'Pass' END END) AS "StandaloneFp32", max(CASE WHEN (modeltests_series.target = 'cuda-fp16') THEN CASE WHEN modeltests_results.failed THEN 'Fail' WHEN (modeltests_results.status IN ('pass', 'xpass')) THEN 'Pass' END END) AS "CudaEpFp16", max(CASE WHEN (modeltests_series.target = 'tensorrt-fp16') THEN CASE WHEN modeltests_results.failed THEN 'Fail' WHEN (modeltests_results.status IN ('pass', 'xpass')) THEN 'Pass' END END) AS "TrtEpFp16", max(CASE WHEN (modeltests_series.target = 'trt-native-fp16') THEN CASE WHEN modeltests_results.failed THEN 'Fail' WHEN (modeltests_results.status IN ('pass', 'xpass')) THEN 'Pass' END END) AS "StandaloneFp16", modeltests_runs.model_group AS "Group" 
FROM modeltests_results JOIN modeltests_runs ON modeltests_results.run = modeltests_runs.number JOIN modeltests_series ON modeltests_results.series = modeltests_series.id 
WHERE modeltests_runs.number IN (SELECT max(earlier.number) AS max_1 
FROM modeltests_runs AS earlier GROUP BY earlier.model_group) GROUP BY modeltests_series.model, modeltests_runs.model_group;
CREATE VIEW ep_latency_over_time AS SELECT modeltests_runs.posted AS "UploadTime", modeltests_runs.commit_id AS "CommitId", modeltests_series.model AS "Model", CASE modeltests_series.target WHEN 'cpu' THEN 'CpuFp32' WHEN 'cuda' THEN 'CudaEpFp32' WHEN 'tensorrt' THEN 'TrtEpFp32' WHEN 'trt-native' THEN 'StandaloneFp32' WHEN 'cuda-fp16' THEN 'CudaEpFp16' WHEN 'tensorrt-fp16' THEN 'TrtEpFp16' WHEN 'trt-native-fp16' THEN 'StandaloneFp16' ELSE modeltests_series.target END AS "Ep", modeltests_results.mean_ms AS "Latency", modeltests_runs.url AS "ReportUrl", modeltests_runs.model_group AS "ModelGroup" 
FROM modeltests_results JOIN modeltests_runs ON modeltests_results.run = modeltests_runs.number JOIN modeltests_series ON modeltests_results.series = modeltests_series.id 
WHERE modeltests_results.mean_ms IS NOT NULL;
COMMIT;
